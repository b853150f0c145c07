"""What the C file and the OpenCL file have in common: one function for each distinct kernel."""

from codegen.dialect import Dialect
from codegen.ir import Buffer, Kernel, Program
from codegen.memory import place_scratch
from codegen.names import Names
from codegen.passes import optimize_kernel
from codegen.printer import Printer
from codegen.scopes import Function
from codegen.sharing import find_steps
from schedules.machine import Machine
from te.index import Var


class FilePrinter(Printer):
    """It takes a program as it is lowered, since only the distinct kernels need the passes."""

    def __init__(self, program: Program, machine: Machine, dialect: Dialect):
        super().__init__(program, machine, dialect)
        self.program_names, self.kernel_names = self.print.globals, Names()
        self.steps = find_steps(program)
        self.uses: dict[Kernel, list[int]] = {}  # the numbers of the steps that run each kernel
        for number, step in enumerate(self.steps):
            self.uses.setdefault(step.kernel, []).append(number)

    def optimized(self, kernel: Kernel) -> Kernel:
        kernel = optimize_kernel(kernel, self.machine)
        place_scratch(self.plan, kernel, self.machine.stack_bytes)
        return kernel

    def begin(self, kernel: Kernel) -> Function:
        """The function for a kernel. Its parameters are named with no regard to other kernels."""
        keys: list[Buffer | Var] = [*self.steps[self.uses[kernel][0]].buffers, *self.program.sizes]
        self.kernel_names = Names()
        self.print.globals = {key: self.kernel_names.fresh(key.name) for key in keys}
        return self.function(f"compute_{kernel.name}")

    def function(self, wish: str) -> Function:
        return Function(self.names.fresh(wish), self.kernel_names)
