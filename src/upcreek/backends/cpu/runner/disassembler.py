"""Bytecode as text:

12  multiply_add r7, x.0, 96, 0
17  allocate r8, r7
"""

from __future__ import annotations

from collections.abc import Mapping

from upcreek.backends.cpu.runner.assembler import Assembler
from upcreek.backends.cpu.runner.layout import Opcode

_WORK = ("items", "flops", "bytes", "scratch", "serial_steps")


def disassemble(program: Assembler, functions: Mapping[int, str]) -> str:
    """`functions` names the kernel in each register that holds one."""
    names = {register: symbol.name for symbol, register in program.symbols.items() if not symbol.is_anonymous}
    names |= {register: str(number) for number, register in program.numbers.items()} | dict(functions)

    def show(registers: list[int]) -> list[str]:
        return [names.get(register, f"r{register}") for register in registers]

    lines = []
    for position, end in zip(program.starts, [*program.starts[1:], len(program.words)]):
        opcode, operands = Opcode(program.words[position]), program.words[position + 1 : end]
        text = ", ".join(show(operands))
        if opcode is Opcode.JUMP_IF_NEGATIVE:
            text = f"{show(operands[:1])[0]}, to {operands[1]}"
        elif opcode is Opcode.CALL:
            function, *work = show(operands[: 1 + len(_WORK)])
            arguments, call = show(operands[2 + len(_WORK) :]), program.calls[position]
            text = f"{function}({', '.join(arguments)}) {' '.join(map('{}={}'.format, _WORK, work))}"
            text += f"  # {call.kernel.title}: {', '.join(call.origins)}"
        lines.append(f"{position:6}  {opcode.name.lower()} {text}".rstrip())
    return "\n".join(lines)
