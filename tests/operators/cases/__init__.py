"""The cases, in a module or two for each family. Importing one adds to the table."""
