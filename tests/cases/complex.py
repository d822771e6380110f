"""Complex numbers as pairs."""

import minidl as md
from tests.cases import Case, complex_normal, normal, positive

CASES = [
    Case("view_as_real", md.view_as_real, [complex_normal(3, 2)]),
    Case("view_as_complex", md.view_as_complex, [normal(3, 2)]),
    Case("polar", md.polar, [positive(3), normal(3)]),
]
