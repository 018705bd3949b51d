"""The page on gradients, made from the catalog: ``python -m tests.catalog.table > docs/gradients.md``."""

from tests.catalog import OPERATIONS

HEAD = """\
# Gradients of each operation

<!-- Generated: python -m tests.catalog.table > docs/gradients.md -->

"Yes" means that the Jacobian agrees with finite differences in float64, for each floating or complex tensor
argument. The [contract](contract.md#floors-and-kinks) gives the floors, and [Kernels](kernels.md) when a kernel runs.

| Operation | First order | Second order | Forward mode | At zero | Kernel |
|---|---|---|---|---|---|"""


def _row(operation):
    cases = [case for case in operation.cases if case.inputs]
    if not cases:
        verdict = "Does not apply"
    elif any(case.has_true_gradient for case in cases):
        verdict = "Floating input" if any(case.discrete for case in cases) else "Yes"
    else:
        verdict = "Straight-through" if any(case.surrogate for case in cases) else "Discrete"
    kernel = ", ".join(sorted({kind.upper() for case in cases for kind in case.kernels})) or "No"
    return f"| `{operation.name}` | {verdict} | {verdict} | {verdict} | {operation.at_zero} | {kernel} |"


def page():
    operations = sorted(OPERATIONS, key=lambda each: ("tfclp".index(each.name[0]), each.name.lower()))
    return "\n".join([HEAD, *map(_row, operations)]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
