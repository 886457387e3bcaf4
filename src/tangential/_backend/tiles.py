"""The innermost step of a narrow matrix product, as LLVM IR: a tile of the result that stays in vector registers.

BLAS first packs both factors, which for narrow ones takes nearly as long as the product.
"""

from __future__ import annotations

SHAPES = {1: 8, 2: 6, 3: 4}  # for a width in vectors, the rows that then fit in sixteen registers
_PARAMETERS = ("target", "gap", "left", "down", "across", "right", "step", "rows", "columns", "depth", "adds")


def symbol(width: int) -> str:
    return f"@tile.{width}"


def definitions(element: str, lanes: int) -> str:
    return "".join(_definition(element, lanes, width) for width in SHAPES)


def _definition(element: str, lanes: int, width: int) -> str:
    """It returns its height. Strides are in elements, and `depth` is positive."""
    vector, mask, lines = f"<{lanes} x {element}>", f"<{lanes} x i1>", list[str]()
    rows, parts = range(SHAPES[width]), range(width)

    def emit(instruction: str) -> str:
        lines.append(f"%v{len(lines)} = {instruction}")
        return f"%v{len(lines) - 1}"

    def moved(start: str, count: object, stride: object) -> str:
        return emit(f"getelementptr {element}, ptr {start}, i64 {emit(f'mul i64 {count}, {stride}')}")

    def load(start: str, part: int) -> str:
        place = f"ptr {moved(start, part, lanes)}"
        if part < width - 1:
            return emit(f"load {vector}, {place}, align 1")
        return emit(f"call {vector} @llvm.masked.load({place}, {mask} {present}, {vector} zeroinitializer)")

    target, left, right = (emit(f"inttoptr i64 %{name} to ptr") for name in ("target", "left", "right"))
    present = emit(f"call {mask} @llvm.get.active.lane.mask(i64 {parts[-1] * lanes}, i64 %columns)")
    last, adds = emit("sub i64 %rows, 1"), emit("icmp ne i64 %adds, 0")
    # The last row stands in for any that are missing, so every load of the target has to come before the stores.
    numbers = [emit(f"call i64 @llvm.smin.i64(i64 {row}, i64 {last})") for row in rows]
    factors = [moved(left, number, "%down") for number in numbers]
    lines += ["br label %loop", "loop:", "%inner = phi i64 [0, %start], [%next, %loop]"]
    cells = [(row, part) for row in rows for part in parts]
    lines += [f"%old{r}.{p} = phi {vector} [zeroinitializer, %start], [%new{r}.{p}, %loop]" for r, p in cells]
    terms = [load(moved(right, "%inner", "%step"), part) for part in parts]
    for row in rows:
        factor = emit(f"load {element}, ptr {moved(factors[row], '%inner', '%across')}")
        factor = emit(f"insertelement {vector} poison, {element} {factor}, i64 0")
        factor = emit(f"shufflevector {vector} {factor}, {vector} poison, <{lanes} x i32> zeroinitializer")
        for part in parts:
            operands = ", ".join(f"{vector} {each}" for each in (factor, terms[part], f"%old{row}.{part}"))
            lines.append(f"%new{row}.{part} = call {vector} @llvm.fma({operands})")
    lines += ["%next = add i64 %inner, 1", "%more = icmp slt i64 %next, %depth"]
    lines += ["br i1 %more, label %loop, label %end", "end:"]
    starts = [moved(target, number, "%gap") for number in numbers]
    lines += [f"br i1 {adds}, label %add, label %write", "add:"]
    sums = [emit(f"fadd {vector} {load(starts[row], part)}, %new{row}.{part}") for row, part in cells]
    lines += ["br label %write", "write:"]
    results = [emit(f"phi {vector} [{x}, %add], [%new{r}.{p}, %end]") for x, (r, p) in zip(sums, cells, strict=True)]
    for result, (row, part) in zip(results, cells, strict=True):
        stored = f"{vector} {result}, ptr {moved(starts[row], part, lanes)}"
        masked = f"call void @llvm.masked.store({stored}, {mask} {present})"
        lines.append(f"store {stored}, align 1" if part < width - 1 else masked)
    heading = f"internal i64 {symbol(width)}({', '.join(f'i64 %{name}' for name in _PARAMETERS)})"
    attributes = 'noinline nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
    return "\n".join([f"define {heading} {attributes} {{", "start:", *lines, f"ret i64 {len(rows)}", "}", ""])
