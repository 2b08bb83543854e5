"""Triangular factors that pass over each column that the earlier ones already span."""

import numpy as np
from scipy.linalg import lapack

from modelkit.core.arrays import Array


def ordered_cholesky(gram: Array, floors: Array) -> tuple[Array, Array]:
    """R with R'R = `gram`, and the columns that got a row of it: those with a pivot above their floor."""
    root, failed = lapack.dpotrf(gram.T, clean=True)
    if not failed and (root.diagonal() > floors).all():
        return root, np.arange(len(gram))
    root = np.zeros_like(gram)
    kept: list[int] = []
    for j in range(len(gram)):
        rank = len(kept)
        pivot = gram[j, j] - root[:rank, j] @ root[:rank, j]
        if pivot > floors[j] ** 2:
            root[rank, j:] = (gram[j, j:] - root[:rank, j] @ root[:rank, j:]) / np.sqrt(pivot)
            kept.append(j)
    return root[: len(kept)], np.array(kept, dtype=np.intp)


def qr_triangle(columns: Array) -> Array:
    """The R of a plain QR."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def ordered_qr(upper: Array, floors: Array) -> tuple[Array, Array]:
    """The same from the R of a plain QR, which is overwritten. Columns beyond `floors` are carried along."""
    kept: list[int] = []
    for j, floor in enumerate(floors):
        band = upper[len(kept) : j + 1, j:]
        norm = np.linalg.norm(band[:, 0])
        if norm > floor:
            kept.append(j)
            mirror = band[:, 0].copy()
            mirror[0] += np.copysign(norm, mirror[0])
            band -= np.outer(mirror, mirror @ band * (2 / (mirror @ mirror)))
        band[int(norm > floor) :, 0] = 0
    return upper[: len(kept)], np.array(kept, dtype=np.intp)


def invert_upper(upper: Array) -> Array:
    return lapack.dtrtri(upper)[0] if len(upper) else upper


def cholesky(matrix: Array) -> Array:
    """R with R'R = `matrix`. Raises `LinAlgError` unless that is positive definite."""
    # A symmetric matrix is its own transpose, which LAPACK can copy without reordering.
    root, failed = lapack.dpotrf(matrix.T, clean=True)
    if failed or not np.isfinite(root.diagonal()).all():
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return root


def solve_factored(root: Array, right: Array) -> Array:
    """x with R'R x = `right`."""
    return lapack.dpotrs(root, right)[0] if len(root) else right


def times_transpose(upper: Array) -> Array:
    """U U', in a third of the time of a full product."""
    half = lapack.dlauum(upper)[0] if len(upper) else upper
    product = half + half.T
    np.fill_diagonal(product, half.diagonal())
    return product


def invert_definite(matrix: Array) -> Array:
    """The inverse of a positive definite matrix. Raises `LinAlgError` for any other."""
    return times_transpose(invert_upper(cholesky(matrix)))
