"""Numba's compiler, less the work that a kernel does not need. It saves a third of the time.

Numba takes every function all the way to optimised machine code with an entry point from Python.
It then copies the function into each caller, where it is optimised and translated again. We compile
a kernel in one of two ways instead:

- As an *entry point*, when Python calls it. It is linked with all that it calls, and the whole is
  optimised and translated once.
- As a *callee*, when another kernel calls it. It stays in LLVM's intermediate representation (IR).

Functions that are not kernels, such as the user's own, are compiled as Numba always does.
`tests/test_private_interfaces.py` tests each private part of Numba that this file relies on.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from llvmlite import binding as llvm
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack
from numba.core.types.misc import unliteral


class _EntryLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of an entry point."""

    def _optimize_functions(self, module: Any) -> None:
        """Only tidy each function before linking, since the whole is optimised in full after it."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes = llvm.create_new_function_pass_manager()
                passes.add_sroa_pass()  # Scalar replacement of aggregates: variables to registers.
                passes.add_instruction_combine_pass()
                # This one gets the counters of `range`. Without it, some loops are not vectorised.
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                passes.run(function, self._codegen._pass_builder())


class _CalleeLibrary(_EntryLibrary):
    """The LLVM code of a callee, which is neither optimised nor translated to machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba keeps the copy that it makes here, and links that into the callers.
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = llvm.Linkage.available_externally  # LLVM emits no code for it.
        super()._finalize_final_module()


_FunctionType: Any = types.Function
_resolve_call = _FunctionType.get_call_type
_resolved_calls: dict[tuple[Any, ...], tuple[Any, Any]] = {}
"""The signature and the implementation of a function, such as `+` or `np.empty`, for some types."""


def _resolve_call_once(
    function: Any, context: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Return a call's signature, as Numba's `get_call_type` does, but search for it only once."""
    # Numba compiles `np.empty` or `max` again if any option of the caller differs. These matter.
    caller = ConfigStack().top()
    options = (caller.nrt, frozenset(caller.fastmath.flags), caller.error_model)
    key = (function, context, tuple(arguments), tuple(dict(keywords).items()), options)
    if key not in _resolved_calls:
        signature = _resolve_call(function, context, arguments, keywords)
        _resolved_calls[key] = signature, function.get_impl_key(signature)
    signature, implementation = _resolved_calls[key]
    function._impl_keys[signature.args] = implementation
    return signature


@contextmanager
def _remembering_signatures() -> Iterator[None]:
    """Spare Numba from trying dozens of definitions of `+` at every `+`, several times over.

    Numba holds a global lock while it compiles, so no other thread sees the change.
    """
    usual, _FunctionType.get_call_type = _FunctionType.get_call_type, _resolve_call_once
    try:
        yield
    finally:
        _FunctionType.get_call_type = usual


class _EntryCompiler(Compiler):  # type: ignore[misc]
    library_class = _EntryLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        with _remembering_signatures():
            return super().compile_extra(function)


class _CalleeCompiler(_EntryCompiler):
    library_class = _CalleeLibrary


CALLEE_OPTIONS = {"pipeline_class": _CalleeCompiler, "no_cfunc_wrapper": True}
"""The `jit_options` with which Numba's `overload` and `register_jitable` compile a callee."""


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """A kernel as other kernels see it. It has no machine code, so Python must never call it."""

    def get_call_template(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Pass a constant as a plain number, or Numba would compile again for each constant."""
        named = {name: unliteral(each) for name, each in dict(keywords).items()}
        return super().get_call_template(tuple(map(unliteral, arguments)), named)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """What `numba.njit` returns, but compiled as an entry point or a callee, by who calls it.

    Args:
        function: the Python function.
        variable_types, options: Numba's `locals` and `targetoptions`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        variable_types: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        super().__init__(function, variable_types, options, _EntryCompiler)

    @cached_property
    def _callee(self) -> _Callee:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Callee(self.py_func, self.locals, options, _CalleeCompiler)

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this where compiled code names the kernel."""
        return types.Dispatcher(self._callee)
