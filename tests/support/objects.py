"""The symbols that a 64-bit object file takes from elsewhere."""

import struct

_ELF_SYMBOL_TABLE = _MACH_O_SYMBOL_TABLE = 2


def imported_symbols(content):
    read = _from_elf if content.startswith(b"\x7fELF") else _from_mach_o
    return {content[start : content.index(0, start)].decode() for start in read(content)} - {""}


def _from_elf(content):
    first, size, count = struct.unpack_from("<40xQ10xHH", content)
    sections = [struct.unpack_from("<4xI16xQQI", content, first + size * i) for i in range(count)]
    ((_, start, length, names),) = (section for section in sections if section[0] == _ELF_SYMBOL_TABLE)
    symbols = struct.iter_unpack("<I2xH16x", content[start : start + length])
    return [sections[names][1] + name for name, section in symbols if section == 0]


def _from_mach_o(content):
    command = 32
    while (header := struct.unpack_from("<II", content, command))[0] != _MACH_O_SYMBOL_TABLE:
        command += header[1]
    start, count, names = struct.unpack_from("<8xIII", content, command)
    symbols = struct.iter_unpack("<IxB10x", content[start : start + 16 * count])
    return [names + name for name, section in symbols if section == 0]
