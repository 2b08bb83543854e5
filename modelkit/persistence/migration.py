"""Older files as files of the present format: a pure function from the old content to the new.

The keys and the sentences here are those that 0.1.0 and 0.2.0 wrote, so they must never be renamed.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby, zip_longest
from typing import Any

import msgspec
import numpy as np

from modelkit.data.frames import ColumnNames
from modelkit.data.identifiers import levels_identify, numbers_identify
from modelkit.formulas.expressions import Expression
from modelkit.formulas.functions import CONSTANTS
from modelkit.formulas.tokens import Token, tokenize
from modelkit.persistence.conversion.formulas import learning_calls, read_saved, save_expression, save_tree
from modelkit.persistence.old_notes import old_note
from modelkit.persistence.schema.values import read_array, require
from modelkit.solvers.triangular import invert_upper

Json = dict[str, Any]

NUMBERS_AS_TEXT = "It holds numbers as text. Convert it, or put it in C() if they are categories."
MAX_INFLATION = 1e6
"""Past this variance inflation, the covariance was that of orthonormal columns."""


def migrated(content: Json) -> Json:
    """Version 2 had one `model`, whose keys were the fields of 0.2.0's classes. Version 1 only lacked some of them."""
    kind, old = content["kind"], content["model"]
    # These versions read 85% as 85, and did not record whether a column had been written that way.
    reading = {"percent": "unknown", **content.get("reading", {})}
    if kind in ("ols", "logit", "multinomial", "ordinal"):
        parts = _regression(old, reading, kind, content.get("profile"))
    else:
        require(kind in _OTHER_KINDS, "it holds no known kind of model")
        parts = _OTHER_KINDS[kind](old, reading)
    return _picked(content, "format written_by") | {"version": 3, **parts}


def _picked(old: Json, same: str = "", **renamed: str) -> Json:
    """The keys that keep their names, and others as new="old"."""
    return {key: old[key] for key in same.split()} | {new: old[key] for new, key in renamed.items()}


def _notes(texts: Iterable[str], response: str | None = None) -> list[Json]:
    return [old_note(text, response) for text in texts]


def _variable(old: Json, reading: Json) -> Json:
    extent = {"levels": old["levels"]} if old["levels"] else {"range": [old["low"], old["high"]]}
    return _picked(old, "name kind", time_zone="zone") | extent | {"reading": reading}


def _split(tokens: list[Token], separator: str) -> Iterator[list[Token]]:
    """The runs of tokens between separators that stand outside any brackets."""
    depth = 0

    def separates(token: Token) -> bool:
        nonlocal depth
        depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
        return depth == 0 and token.text == separator

    return (list(run) for between, run in groupby(tokens, separates) if not between)


def _calls(old: Json, expressions: Iterable[Expression]) -> Json:
    calls = zip(learning_calls(expressions, old["functions"]), old["transforms"], strict=True)
    transforms = [{"call": msgspec.to_builtins(save_tree(call)), **_transform(learned)} for call, learned in calls]
    return {"functions": old["functions"], "transforms": transforms}


def _transform(old: Json) -> Json:
    if old["rescaling"]:
        return {"type": "rescaling", **_picked(old["rescaling"], center="origin", scale="unit")}
    if old["polynomials"]:
        return {"type": "polynomials", **_picked(old["polynomials"], constant="first", recurrence="steps")}
    if old["splines"]:
        return {"type": "b_splines", **_picked(old["splines"], "knots degree natural", coefficients="combinations")}
    if not old["patsy"]:
        return {"type": "lumping", **old["lumping"]}
    state = old["patsy"]["state"]
    constraints = {"constraints": state["_constraints"] and state["_constraints"]["array"]}
    if old["patsy"]["kind"] == "TE":
        return {"type": "tensor_product", **constraints}
    return {"type": "cubic_splines", "knots": state["_all_knots"]["array"], "cyclic": state["_cyclic"], **constraints}


def _contrast(factor: Json) -> Json | None:
    if factor["treatment"]:
        return {"type": "treatment", **factor["treatment"]}
    if factor["contrast"]:
        return {"type": "named", **factor["contrast"]}
    return factor["matrix"] and {"type": "matrix", "rows": factor["matrix"]}


def _design(old: Json, reading: Json, intercept: bool) -> Json:
    """`expanded` was the response, and then terms joined by + and factors by :, or else 1; and perhaps - 1."""
    columns, functions = ColumnNames([each["name"] for each in old["variables"]]), old["calls"]["functions"]
    left, right = _split(tokenize(old["expanded"]), "~")
    written = [term for term in _split(next(_split(right, "-")), "+") if term[0].text != "1"]
    response = read_saved(left, columns, functions)
    terms = [[read_saved(factor, columns, functions) for factor in _split(term, ":")] for term in written]
    factors, first_spelling = {}, dict[Expression, str]()
    for expression in (each for term in terms for each in term):
        factor = old["factors"][first_spelling.setdefault(expression, expression.code)]
        factors[expression.code] = {
            "expression": msgspec.to_builtins(save_expression(expression)),
            "contrast": _contrast(factor),
            **_picked(factor, "levels width"),
        }
    return {
        "formula": old["formula"],
        "variables": [_variable(each, reading) for each in old["variables"]],
        "response": msgspec.to_builtins(save_expression(response)),
        "intercept": intercept,
        "terms": [[each.code for each in term] for term in terms],
        "factors": list(factors.values()),
        **_calls(old["calls"], [response, *first_spelling]),
    }


def _classes(outcomes: Json) -> Json:
    if "levels" in outcomes:
        return outcomes
    return {"name": outcomes["name"], "levels": [outcomes["other"], outcomes["event"]], "reference": 0}


def _basis(old: Json) -> Json:
    triangle = read_array(old["root"]).reshape(len(old["kept"]), read_array(old["shift"]).size)[:, old["kept"]]
    lengths = np.sqrt(np.einsum("ij,ij->j", triangle, triangle))
    inflation = np.max(np.sum((lengths[:, None] * invert_upper(triangle)) ** 2, axis=1), initial=1)
    columns = "centered" if inflation <= MAX_INFLATION else "orthonormal"
    return {"columns": columns, **_picked(old, "total_weight", r_factor="root", column_sums="sums")}


def _regression(old: Json, reading: Json, family: str, profile: Json | None) -> Json:
    basis, covariance = old["basis"], old["covariance"]
    model = {
        "family": family,
        "link": "identity" if family == "ols" else "logit",
        "design": _design(old["design"], reading, basis["intercept"]),
        "classes": None if family == "ols" else _classes(old["outcomes"]),
        "aliased": sorted(set(range(read_array(basis["shift"]).size)).difference(basis["kept"])),
        "centers": basis["shift"],
        **_picked(old, coefficients="estimates", centered_coefficients="shifted"),
    }
    inference = {
        "basis": _basis(basis),
        "coefficients": old["working"],
        **_picked(covariance, covariance_type="kind", covariance="matrix", inverse_information="unscaled"),
        **_picked(covariance, cluster_column="cluster", unreliable_terms="unsupported"),
        "clusters": covariance["n_clusters"] or None,
        "profile": profile and _picked(profile, "p_value conf_low conf_high"),
    }
    training = _picked(old, "n log_likelihood", complete_columns="complete_in")
    training["notes"] = _notes(old["notes"], model["classes"] and model["classes"]["name"])
    if family == "ols":
        training["sums_of_squares"] = _picked(old, residual="rss", about_mean="centred_squares", total="tss")
    else:
        training["class_counts"] = [old["n"] - old["events"], old["events"]] if family == "logit" else old["counts"]
    if old.get("firth"):
        training["firth"] = {"likelihood_ratio": old["penalized_ratio"]}
    if old["weights"] is not None:
        # Robust errors made the weights of a logit sampling weights.
        kind = "precision" if family == "ols" else "frequency" if covariance["kind"] == "classical" else "sampling"
        training["weights"] = {"column": old["weights"], "type": kind}
    return {"kind": "regression", "model": model, "inference": inference, "training": training}


def _binning(old: Json, reading: Json) -> Json:
    bins = [
        _picked(each, "levels special missing count events woe")
        | {"role": None if each["role"] == "values" else each["role"]}
        | {"range": None if each["lower"] == "NaN" else [each["lower"], each["upper"]]}
        for each in old["bins"]
    ]
    return _picked(old, "name kind trend") | {"reading": reading, "bins": bins}


def _response(code: str) -> Json:
    """Bins did not list the columns of their response. A name such as pi is a constant, unless there is no other."""
    tokens = tokenize(code)
    values = [
        each
        for each, after in zip_longest(tokens, tokens[1:])
        if each.is_name and not (after and after.text in ("(", "="))
    ]
    names = [each.column for each in values if each.text not in CONSTANTS] or [values[0].column]
    response = read_saved(tokens, ColumnNames(names), ())
    return {"response": msgspec.to_builtins(save_expression(response)), "response_columns": response.columns}


def _is_identifier(prebins: Json) -> bool:
    """Whether a variable seems to be an identifier, judged by the unweighted counts of its prebins."""
    ordinary = [each for each in prebins["bins"] if each["role"] == "values"]
    rows = round(sum(each["count"] for each in ordinary))
    if prebins["kind"] != "number":
        counts = [each["count"] / len(each["levels"]) for each in ordinary for _ in each["levels"]]
        return levels_identify("", np.array(counts), rows)
    edges = [float(each["lower"]) for each in ordinary[1:]]
    if len(edges) < 20 or not all(edge.is_integer() for edge in edges):
        return False
    span = edges[-1] - edges[0]
    return numbers_identify(prebins["name"], int(min(span, rows - 1)), rows, span)


def _flag(candidate: Json, *, may_be_identifier: bool) -> Json | None:
    """These versions missed some identifiers, and quoted values in one reason. Neither may be saved again."""
    flag = candidate["unfit"]
    if flag and flag["word"] in ("text", "identifier"):
        flag = flag | {"reason": NUMBERS_AS_TEXT} if flag["word"] == "text" else flag
    elif may_be_identifier and candidate["cells"] and _is_identifier(candidate["cells"]):
        code = "flag_nearly_unique_numbers" if candidate["cells"]["kind"] == "number" else "flag_unique_levels"
        return {"name": "identifier", "reason": {"code": code, "values": {}, "text": "It looks like an identifier."}}
    return flag and {"name": flag["word"], "reason": old_note(flag["reason"])}


def _bins(old: Json, reading: Json, used: Collection[str] = ()) -> Json:
    """`used` are the variables of a card that was built from these bins."""
    trusted, weighted = {*used, *(edit["variable"] for edit in old["edits"])}, old["target"]["weights"] is not None
    candidates = [
        {
            "name": name,
            "options": each["limits"],
            "flag": _flag(each, may_be_identifier=not weighted and name not in trusted),
            "prebins": each["cells"] and _binning(each["cells"], reading),
        }
        for name, each in old["candidates"].items()
    ]
    training = {
        **_picked(old, "formula smoothing edits"),
        **_response(old["target"]["code"]),
        "weights": old["target"]["weights"],
        **old["totals"],
        "classes": _classes(old["target"]["outcomes"]),
        "candidates": candidates,
        "notes": _notes(old["row_notes"]),
    }
    variables = [_binning(each["binning"], reading) for each in old["candidates"].values() if each["binning"]]
    return {"kind": "bins", "model": {"variables": variables}, "training": training}


def _scorecard(old: Json, reading: Json) -> Json:
    recipe, used = old["recipe"], [each["binning"]["name"] for each in old["characteristics"]]
    bins = _bins(old["bins"], reading, used)
    characteristics = [
        each
        | {"binning": _binning(each["binning"], reading), "points": [None if p == "NaN" else p for p in each["points"]]}
        for each in old["characteristics"]
    ]
    options = _picked(recipe, "method keep max_terms min_iv criterion", log_odds_correction="correction")
    training = {
        **_picked(old, "formula", reject_inference="inferred"),
        "left_out": [_left_out(row) for row in old["omissions"]],
        "options": options | _picked(old, "baseline cutoff"),
        "distribution": _picked(old["distribution"], "scores rows events good_points bad_points"),
        "bins": bins["model"]["variables"],
        "binning": bins["training"],
        "notes": _notes(old["model_notes"]),
    }
    for note in training["notes"]:
        if note["code"] == "card_selected" and recipe["keep"]:  # 0.1.0 had one sentence for both.
            note["code"] = "card_selected_beyond_kept"
    model = {"characteristics": characteristics, **_picked(recipe, "scaling unseen")}
    return {"kind": "scorecard", "model": model, "inference": {"coefficients": old["terms"]}, "training": training}


def _left_out(old: Json) -> Json:
    return old | {"reason": old_note(NUMBERS_AS_TEXT if old["cause"] == "text" else old["reason"])}


def _relation(old: Json, reading: Json) -> Json:
    variables = [_variable(each, reading) for each in old["variables"].values()]
    return _picked(old, "formula response inputs") | {"variables": variables}


def _curve_training(old: Json) -> Json:
    quality = _picked(old["quality"], "n rss tss log_likelihood", free_parameters="parameters")
    return quality | {"weights": old["weights"], "notes": _notes(old["notes"])}


def _curve(old: Json, reading: Json) -> Json:
    model = _relation(old, reading) | _picked(old["window"], center="centre", half_width="half")
    model |= {"form": old["form"], "series": old["solution"]["series"]}
    inference = _picked(old, "linearized") | _picked(old["solution"], series_root="root", series_rss="rss")
    return {"kind": "curve", "model": model, "inference": inference, "training": _curve_training(old)}


def _nls(old: Json, reading: Json) -> Json:
    stored, functions = old["model"], old["model"]["calls"]["functions"]
    names = ColumnNames([*stored["columns"], *stored["parameters"]])
    left, right = (read_saved(side, names, functions) for side in _split(tokenize(stored["formula"]), "~"))
    model = {
        **_relation(old, reading),
        **_picked(old, "estimates digits", parameters="names"),
        "left": msgspec.to_builtins(save_tree(left.node)),
        "right": msgspec.to_builtins(save_tree(right.node)),
        **_calls(stored["calls"], [left, right]),
    }
    inference = {"covariance_root": old["root"]}
    return {"kind": "nls", "model": model, "inference": inference, "training": _curve_training(old)}


def _interpolant(old: Json, reading: Json) -> Json:
    model = _relation(old, reading) | _picked(old, "method extrapolate values", points="places", tolerance="slack")
    model["rescale"] = old.get("rescale", False)
    return {"kind": "interpolant", "model": model, "training": {"notes": _notes(old["notes"])}}


_OTHER_KINDS: dict[str, Callable[[Json, Json], Json]] = {
    "bins": _bins,
    "scorecard": _scorecard,
    "curve": _curve,
    "nls": _nls,
    "line": _interpolant,
    "surface": _interpolant,
}
