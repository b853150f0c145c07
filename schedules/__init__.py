"""How to compute it: schedules, their checked primitives, and the default rules."""
