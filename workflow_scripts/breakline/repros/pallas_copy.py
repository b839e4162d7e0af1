"""Copy a (batch, length) array with a Pallas kernel, and check the copy or the addresses it would use.

https://github.com/jax-ml/jax/issues/21282
"""

import argparse
import contextlib
import importlib.util
import inspect
import io
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

# Triton values are evaluated as int64 arrays with the axes (program, loop iteration, tensor lane).
BINARY_OPERATIONS = {"arith.addi": np.add, "arith.subi": np.subtract, "arith.muli": np.multiply}
UNSIGNED_OPERATIONS = {"arith.divui": np.floor_divide, "arith.remui": np.remainder}


class UnreadableIR(Exception):
    """The IR holds something that the evaluator does not model, so no verdict is safe."""


def skip(reason: str) -> NoReturn:
    print(f"SKIPPED: {reason}")
    sys.exit(77)


def copy_rows(source: jax.Array, **options: Any) -> jax.Array:
    """Copy as reported: vmap gives each row a program, which copies one element at a time."""

    def kernel(row: Any, copy: Any) -> None:
        def copy_element(index: jax.Array, _: None) -> None:
            copy[index] = row[index]

        jax.lax.fori_loop(0, row.shape[0], copy_element, None)

    row_type = jax.ShapeDtypeStruct(source.shape[1:], source.dtype)
    return jax.vmap(pl.pallas_call(kernel, out_shape=row_type, **options))(source)


def copy_blocks(source: jax.Array, **options: Any) -> jax.Array:
    """Copy the array as one long axis, with a program for each block of `length` elements."""

    def kernel(block: Any, copy: Any) -> None:
        copy[...] = block[...]

    batch, length = source.shape
    blocks = pl.BlockSpec(block_shape=(length,), index_map=lambda index: (index,))
    flat_type = jax.ShapeDtypeStruct((batch * length,), source.dtype)
    call = pl.pallas_call(
        kernel, out_shape=flat_type, grid=(batch,), in_specs=[blocks], out_specs=blocks, **options
    )
    return call(source.reshape(-1)).reshape(source.shape)


def pattern(row: Any, column: Any) -> Any:
    """Return values from 1 to 127, which are exact in every dtype and not periodic in 2^31 or 2^32."""
    mixed = row * np.uint32(2654435761) + column * np.uint32(40503)
    return (mixed ^ (mixed >> 16)) % 127 + 1


def check_copy(copy: Callable[..., jax.Array], array: jax.ShapeDtypeStruct, interpret: bool) -> str | None:
    """Run the kernel on the default device, and describe what is wrong with its result."""

    @jax.jit
    def make_source() -> jax.Array:
        row, column = (jax.lax.broadcasted_iota(np.uint32, array.shape, axis) for axis in (0, 1))
        return pattern(row, column).astype(array.dtype)

    source = make_source().block_until_ready()
    print("source ready", flush=True)
    result = jax.jit(lambda x: copy(x, interpret=interpret))(source).block_until_ready()
    print("kernel done", flush=True)

    wrong_rows = np.flatnonzero(jax.jit(lambda a, b: jnp.any(a != b, axis=1))(source, result))
    if wrong_rows.size:
        return f"{wrong_rows.size} rows differ, the first is row {wrong_rows[0]}"
    # XLA made the source and compared it, so check one row without XLA's index arithmetic.
    batch, length = array.shape
    last_row = pattern(np.full(length, batch - 1, np.uint32), np.arange(length, dtype=np.uint32))
    if not np.array_equal(np.asarray(result[-1]), last_row.astype(array.dtype)):
        return "the last row differs from the host's"
    return None


def lower_for_cuda(copy: Callable[..., jax.Array], array: jax.ShapeDtypeStruct) -> str:
    """Return what Pallas prints as it lowers the kernel for CUDA. This needs no GPU and no array."""
    with contextlib.ExitStack() as stack:
        if hasattr(jax.sharding, "AbstractDevice"):  # Newer releases ask which GPU they lower for.
            arguments: list[Any] = ["NVIDIA H100", None, "cuda"]
            known = len(inspect.signature(jax.sharding.AbstractDevice).parameters)
            device = jax.sharding.AbstractDevice(*arguments[:known])
            mesh = jax.sharding.AbstractMesh((), (), abstract_device=device)
            stack.enter_context(jax.sharding.use_abstract_mesh(mesh))
        printed = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        jax.jit(lambda x: copy(x, debug=True)).trace(array).lower(lowering_platforms=("cuda",))
    return printed.getvalue()


def sample(count: int) -> np.ndarray:
    """Return indices below `count`: both ends, an even spread, and the neighbours of each power of two."""
    near_powers = [2**power + shift for power in range(count.bit_length()) for shift in (-1, 0, 1)]
    indices = np.union1d(np.linspace(0, count - 1, 65).round().astype(np.int64), near_powers)
    return indices[indices < count]


def kernel_statements(ir: str) -> list[str]:
    """Return the body of the Triton function, without source locations."""
    function = re.search(r"tt\.func [^\n]*\n(.*?)tt\.return", ir, re.DOTALL)
    if not function:
        raise UnreadableIR("no Triton function")
    return [re.split(r' (?:"|\[unknown\])', line.strip())[0] for line in function[1].strip().splitlines()]


def evaluate(operation: str, text: str, operands: list[np.ndarray], programs: np.ndarray) -> np.ndarray:
    """Return the value of one integer or pointer operation. A pointer is its offset in elements."""
    widths = [int(bits) for bits in re.findall(r"[ x]i(\d+)\b", text.rpartition(" :")[2])]

    def unsigned(value: np.ndarray) -> np.ndarray:
        return value if widths[0] == 64 else value % 2 ** widths[0]

    def signed(value: np.ndarray) -> np.ndarray:
        half = 2 ** (widths[0] - 1)
        return value if widths[0] == 64 else (value + half) % (2 * half) - half

    if operation == "tt.get_program_id" and text.startswith("x "):
        return programs
    if operation == "arith.constant" and widths:
        return np.array(int(text.split()[0]))
    if operation == "tt.make_range":
        bounds = {name: int(value) for name, value in re.findall(r"(start|end) = (\d+)", text)}
        return np.arange(bounds["start"], bounds["end"])
    if operation in ("tt.splat", "arith.extsi"):
        return operands[0]
    if operation == "arith.extui":
        return unsigned(operands[0])
    if operation == "tt.addptr":  # Triton sign-extends the offset, then adds in 64 bits.
        return operands[0] + operands[1]
    if operation in BINARY_OPERATIONS:
        return signed(BINARY_OPERATIONS[operation](*operands))
    if operation in UNSIGNED_OPERATIONS:
        return signed(UNSIGNED_OPERATIONS[operation](*map(unsigned, operands)))
    raise UnreadableIR(f"{operation} {text}")


def check_addresses(ir: str, batch: int, length: int) -> str | None:
    """Evaluate the offset of every load and store for a sample of programs; describe a wrong one."""
    programs = sample(batch)[:, None, None]
    values = {"%arg0": np.array(0), "%arg1": np.array(0)}
    columns = np.arange(length)  # A block's lanes, unless a loop walks the row.
    accesses = {}
    for statement in kernel_statements(ir):
        if statement == "}":
            continue
        if loop := re.match(r"scf\.for (\S+) = (\S+) to (\S+) step (\S+)", statement):
            if [values[name].tolist() for name in loop.groups()[1:]] != [0, length, 1]:
                raise UnreadableIR(statement)
            columns = values[loop[1]] = sample(length)[:, None]
            continue
        parts = re.fullmatch(r"(?:(%\S+) = )?(\S+) (.*)", statement)
        if not parts:
            raise UnreadableIR(statement)
        result, operation, text = parts.groups()
        names = re.findall(r"%\w+", text)
        if (operation, len(names)) in (("tt.load", 1), ("tt.store", 2)):  # A further operand is a mask.
            accesses[statement] = values[names[0]], programs * length + columns
        elif all(name in values for name in names):
            values[result] = evaluate(operation, text, [values[name] for name in names], programs)
        else:
            raise UnreadableIR(statement)
    if not any("tt.store" in statement for statement in accesses):
        raise UnreadableIR("no store")

    for statement, offsets in accesses.items():
        actual, expected = (offset.ravel() for offset in np.broadcast_arrays(*offsets))
        if (wrong := np.flatnonzero(actual != expected)).size:
            last = wrong[-1]
            return f"in the IR, element {expected[last]} is addressed at {actual[last]} by `{statement}`"
    return None


def select_device(backend: str) -> str:
    """Pin JAX to the platform that the back end names, and return the device's name."""
    if backend != "interpret" and not importlib.util.find_spec("jax._src.pallas.triton"):
        skip(f"JAX {jax.__version__} has no Triton back end for Pallas")
    if backend != "gpu":
        jax.config.update("jax_platforms", "cpu")
        return "none" if backend == "lower" else "cpu"
    try:
        device = jax.devices("cuda")[0]
    except RuntimeError as error:
        skip(f"JAX finds no CUDA GPU: {error}")
    jax.config.update("jax_default_device", device)
    return device.device_kind


def asking_for_triton() -> dict[str, Any]:
    """Ask only JAX 0.9 and 0.10, which would else lower through Mosaic GPU."""
    if not jax.__version__.startswith(("0.9.", "0.10.")):
        return {}
    return {"compiler_params": importlib.import_module("jax.experimental.pallas.triton").CompilerParams()}


def main() -> None:
    kernels = {"rows": copy_rows, "blocks": copy_blocks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["gpu", "lower", "interpret"], required=True)
    parser.add_argument("--kernel", choices=kernels, default="rows")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--length", type=int, required=True, help="a power of two, for --kernel blocks")
    parser.add_argument("--dtype", default="float32")
    args = parser.parse_args()

    print(f"jax_version={jax.__version__}\ndevice={select_device(args.backend)}", flush=True)
    copy = partial(kernels[args.kernel], **({} if args.backend == "interpret" else asking_for_triton()))
    array = jax.ShapeDtypeStruct((args.batch, args.length), jnp.dtype(args.dtype))
    if args.backend == "lower":
        try:
            fault = check_addresses(lower_for_cuda(copy, array), args.batch, args.length)
        except UnreadableIR as error:
            skip(f"cannot evaluate this release's IR: {error}")
    else:
        fault = check_copy(copy, array, interpret=args.backend == "interpret")
    if fault:
        print(f"MISMATCH: {fault}")
        sys.exit(1)
    print("VERIFIED")


if __name__ == "__main__":
    main()
