"""A kernel's machine code, taken out of Numba and called through llvmlite and ctypes.

This leans on Numba's calling convention, so `build` checks each compiled function against what
`NativeFunction` will pass. A function that does not match is called through Numba instead.
"""

import ctypes
import json
from typing import Any

import numpy as np

Signature = tuple[tuple[str, int, bool], ...]
"""For each argument: its dtype, its dimensions (0 for a number) and whether it is writable."""

_NUMBERS = {bool: "?", int: "q", float: "d"}
_DTYPES = "?bBhHiIlLqQfd"
_RELEASE = "NRT_MemInfo_call_dtor"
"""Referred to by all array code, and reached only for memory that Numba allocated."""
_C_LIBRARY = {"sqrt", "log", "log2", "exp", "pow", "floor", "ceil", "fmod", "memcpy", "memset"}


def signature_of(args: tuple[Any, ...]) -> Signature | None:
    """`None` if an argument is anything but a number or a plain, contiguous array."""
    signature = []
    for arg in args:
        if type(arg) is np.ndarray:
            flags, dtype = arg.flags, arg.dtype
            plain = flags.c_contiguous and flags.aligned and dtype.isnative
            if not (plain and arg.ndim and dtype.char in _DTYPES):
                return None
            signature.append((dtype.char, arg.ndim, flags.writeable))
        elif isinstance(arg, np.generic) and arg.dtype.char in _DTYPES:
            signature.append((arg.dtype.char, 0, False))
        elif type(arg) in _NUMBERS and (type(arg) is not int or -(2**63) <= arg < 2**63):
            signature.append((_NUMBERS[type(arg)], 0, False))
        else:
            return None
    return tuple(signature)


def _parameters(signature: Signature) -> list[Any]:
    """The result's address and the exception's, then the arguments, with arrays spread out."""
    pointer, size = ctypes.c_void_p, ctypes.c_ssize_t
    parameters: list[Any] = [pointer, pointer]
    for dtype, dimensions, _ in signature:
        if dimensions:
            # Owner, parent, items, item size, data, shape and strides.
            parameters += [pointer, pointer, size, size, pointer, *[size] * (2 * dimensions)]
        else:
            parameters.append(np.ctypeslib.as_ctypes_type(np.dtype(dtype)))
    return parameters


def _llvm_name(parameter: Any) -> str:
    names = {ctypes.c_void_p: "ptr", ctypes.c_float: "float", ctypes.c_double: "double"}
    return names.get(parameter, f"i{8 * ctypes.sizeof(parameter)}")


def build(dispatcher: Any, signature: Signature, args: tuple[Any, ...]) -> bytes:
    """The code that `NativeFunction` loads, or nothing if the kernel needs Numba at run time."""
    import llvmlite.binding as llvm
    import numba
    from numba.np.numpy_support import as_dtype

    types = tuple(map(numba.typeof, args))
    dispatcher.compile(types)
    try:
        compiled = dispatcher.overloads[types]
        returns = numba.types.unliteral(compiled.signature.return_type)
        if not isinstance(
            returns,
            numba.types.NoneType | numba.types.Boolean | numba.types.Integer | numba.types.Float,
        ):
            return b""
        _, _, (code, _) = compiled.library.serialize_using_object_code()
        module = llvm.parse_assembly(compiled.library.get_llvm_str())
        symbol = compiled.fndesc.mangled_name
        found = [str(argument.type) for argument in module.get_function(symbol).arguments]
    except (AttributeError, KeyError, NameError, RuntimeError, TypeError, ValueError):
        return b""
    external = {
        value.name
        for value in (*module.functions, *module.global_variables)
        if value.is_declaration and not value.name.startswith("llvm.")
    }
    found = ["ptr" if name.endswith("*") else name for name in found]
    if external - {_RELEASE, *_C_LIBRARY} or found != list(map(_llvm_name, _parameters(signature))):
        return b""
    result = None if isinstance(returns, numba.types.NoneType) else as_dtype(returns).char
    return json.dumps([symbol, result]).encode() + b"\n" + bytes(code)


class NativeFunction:
    def __init__(self, built: bytes, signature: Signature) -> None:
        import llvmlite.binding as llvm

        header, _, code = built.partition(b"\n")
        symbol, self._result = json.loads(header)
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        if llvm.address_of_symbol(_RELEASE) is None:
            llvm.add_symbol(_RELEASE, ctypes.cast(ctypes.CDLL(None).abort, ctypes.c_void_p).value)
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, *_parameters(signature))
        self._function = prototype(self._engine.get_function_address(symbol))
        self._is_array = [dimensions > 0 for _, dimensions, _ in signature]

    def __call__(self, args: tuple[Any, ...]) -> tuple[bool, Any]:
        """Whether the kernel ran without raising, and what it returned."""
        slots = (ctypes.c_uint64 * 2)()
        flat: list[Any] = [address := ctypes.addressof(slots), address + 8]
        for arg, is_array in zip(args, self._is_array, strict=True):
            if is_array:
                flat += (
                    None,
                    None,
                    arg.size,
                    arg.itemsize,
                    arg.ctypes.data,
                    *arg.shape,
                    *arg.strides,
                )
            else:
                flat.append(arg)
        # 0 is a value, and -2 is None.
        succeeded = self._function(*flat) in (0, -2)
        return succeeded, self._result and np.frombuffer(bytes(slots), self._result)[0].item()
