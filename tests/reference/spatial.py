"""Local and global spatial statistics by esda, as a line of JSON for each case.

Usage: spatial.py WEIGHTS VALUES COLUMN OTHER_COLUMN ID [RULE] [+ WEIGHTS VALUES ...]

WEIGHTS is a GAL or GWT file, a CSV matrix in the order of the rows of VALUES, or polygons with a RULE: queen, rook,
nearest=K or within=D. VALUES is a CSV or dBASE file. An ID of "-" numbers its rows from 1.

Local Moran's I, bivariate or not, divides the variance by n - 1, and local Geary's C by n. A node without neighbours
has no local result, but counts in n, the mean, the variance and the values that are permuted.
"""

import contextlib
import itertools
import json
import sys
import warnings
from pathlib import Path

# esda uses Numba where it can, and compiling takes far longer than these small cases do without it.
sys.modules["numba"] = None

import esda
import geopandas
import libpysal
import numpy as np
import pandas as pd
import shapely
from scipy import sparse, stats

PERMUTATIONS = 9999


def text(node):
    return str(int(node)) if isinstance(node, float) and node.is_integer() else str(node)


def read_values(path, column):
    if path.suffix == ".dbf":
        return geopandas.read_file(path, ignore_geometry=True)
    return pd.read_csv(path, skiprows=0 if column in pd.read_csv(path, nrows=0) else 1)


def read_ids(table, column):
    return [text(node) for node in (range(1, len(table) + 1) if column == "-" else table[column])]


def from_shapes(shapes, rule):
    centroids = shapely.get_coordinates(shapely.centroid(shapes))
    match rule.split("="):
        case ["queen"]:
            return libpysal.weights.Queen.from_iterable(shapes)
        case ["rook"]:
            return libpysal.weights.Rook.from_iterable(shapes)
        case ["nearest", count]:
            return libpysal.weights.KNN(centroids, int(count))
        case ["within", distance]:
            return libpysal.weights.DistanceBand(centroids, float(distance))
    sys.exit(f"polygons need a rule of queen, rook, nearest=K or within=D, not {rule!r}")


def read_matrix(path, ids, id_column, rule):
    """The weights as given, in the order of `ids`."""
    if path.suffix == ".csv":
        return np.loadtxt(path, delimiter=",")
    if path.suffix in (".gal", ".gwt"):
        matrix, nodes = libpysal.io.open(str(path)).read().full()
    else:
        layer = geopandas.read_file(path)
        matrix, rows = from_shapes(layer.geometry.to_numpy(), rule).full()
        nodes = np.array(read_ids(layer, id_column))[rows]
    places = {text(node): at for at, node in enumerate(nodes)}
    order = [places[node] for node in ids]
    return matrix[np.ix_(order, order)]


def weights(matrix):
    """A new object for each statistic, as esda changes those it is given."""
    return libpysal.weights.WSP(sparse.csr_matrix(matrix)).to_W(silence_warnings=True)


def local_result(values, p_sim, simulated):
    """esda counts a tie in the upper tail only, and rounding decides what ties. `p_ties` counts them in both."""
    excess, tolerance = simulated - values[:, None], 1e-11 * np.abs(simulated).max(axis=1, keepdims=True)
    tail = np.minimum((excess >= -tolerance).sum(axis=1), (excess <= tolerance).sum(axis=1))
    return {"value": values, "p": p_sim, "p_ties": (tail + 1) / (PERMUTATIONS + 1)}


def local_statistics(matrix, x, other):
    options = {"permutations": PERMUTATIONS, "n_jobs": 1}
    moran = esda.Moran_Local(x, weights(matrix), **options)
    bivariate = esda.Moran_Local_BV(x, other, weights(matrix), **options)
    geary = esda.Geary_Local(weights(matrix), drop_islands=False, **options).fit(x)
    results = {
        "moran": local_result(moran.Is, moran.p_sim, moran.rlisas),
        "geary": local_result(geary.localG, geary.p_sim, geary.rlocalG),
        "bivariate": local_result(bivariate.Is, bivariate.p_sim, bivariate.rlisas),
    }
    for name, star in [("g", False), ("g_star", True)]:
        g = esda.G_Local(x, weights(matrix), transform="R", star=star, **options)
        results[name] = local_result(g.Gs, g.p_sim, g.rGs)
        # The variance behind Zs holds for weights of 0 and 1 only.
        if np.ptp(matrix[matrix != 0]) == 0:
            results[name]["z"] = esda.G_Local(x, weights(matrix), transform="B", star=star, permutations=0).Zs
    return results


def general_g(matrix, x):
    """G, its mean and z by Getis and Ord's formulas, since esda.G replaces every weight with 1."""
    n = len(x)
    s0, s1, s2 = matrix.sum(), ((matrix + matrix.T) ** 2).sum() / 2, ((matrix.sum(0) + matrix.sum(1)) ** 2).sum()
    m1, m2, m3, m4 = ((x**power).sum() for power in (1, 2, 3, 4))
    square = (
        ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0**2) * m2**2
        - ((n * n - n) * s1 - 2 * n * s2 + 6 * s0**2) * m4
        - (2 * n * s1 - (n + 3) * s2 + 6 * s0**2) * m1**2 * m2
        + (4 * (n - 1) * s1 - 2 * (n + 1) * s2 + 8 * s0**2) * m1 * m3
        + (s1 - s2 + s0**2) * m1**4
    ) / ((m1**2 - m2) ** 2 * n * (n - 1) * (n - 2) * (n - 3))
    value, expected = x @ matrix @ x / (m1**2 - m2), s0 / (n * (n - 1))
    return value, expected, (value - expected) / np.sqrt(square - expected**2)


def global_result(value, expected, z):
    """Two-sided, whereas esda's p is one-sided for Geary's C and G."""
    return {"value": value, "expected": expected, "z": z, "p": 2 * stats.norm.sf(abs(z))}


def global_statistics(matrix, x):
    moran, geary, g = (statistic(x, weights(matrix), permutations=0) for statistic in (esda.Moran, esda.Geary, esda.G))
    binary = np.isin(matrix, (0, 1)).all()
    return {
        "moran": global_result(moran.I, moran.EI, moran.z_rand),
        "geary": global_result(geary.C, geary.EC, geary.z_rand),
        "g": global_result(*((g.G, g.EG, g.z_norm) if binary else general_g(matrix, x))),
    }


def case(weights_path, values_path, column, other_column, id_column, rule=""):
    np.random.seed(1)
    table = read_values(Path(values_path), column)
    ids, x, other = read_ids(table, id_column), table[column].to_numpy(float), table[other_column].to_numpy(float)
    matrix = read_matrix(Path(weights_path), ids, id_column, rule)
    np.fill_diagonal(matrix, 0)
    linked = np.flatnonzero(matrix.any(axis=1))
    local = {
        name: {ids[at]: {field: float(values[at]) for field, values in fields.items()} for at in linked}
        for name, fields in local_statistics(matrix, x, other).items()
    }
    # A node that neighbours all others has no z: its variance is 0.
    for name, at in itertools.product(local, np.flatnonzero(np.count_nonzero(matrix, axis=1) == len(ids) - 1)):
        local[name][ids[at]].pop("z", None)
    return {"local": local, "global": global_statistics(matrix, x)}


warnings.simplefilter("ignore")
for separator, arguments in itertools.groupby(sys.argv[1:], lambda argument: argument == "+"):
    if not separator:
        # libpysal prints a warning for each island.
        with contextlib.redirect_stdout(None):
            result = case(*arguments)
        print(json.dumps(result, allow_nan=False))
