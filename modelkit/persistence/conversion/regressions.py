"""Regressions. Only the family's name is saved, and the registry gives the rest."""

from typing import Any

import numpy as np

from modelkit.formulas.evaluation import Functions
from modelkit.models.covariance import Covariance
from modelkit.models.families.registry import FAMILIES, family_named
from modelkit.models.fit import Fit
from modelkit.models.model import FittedModel
from modelkit.models.responses import Classes, Numbers, Outcomes, Response
from modelkit.persistence.conversion.formulas import load_design, load_notes, save_design, save_notes
from modelkit.persistence.envelope import require_room
from modelkit.persistence.schema import regressions as schema
from modelkit.persistence.schema.values import PACKED_BYTES, plainest, read_values, require, write_values
from modelkit.solvers.basis import Basis
from modelkit.solvers.logistic import Firth


def save_regression(fit: Fit) -> schema.RegressionFile:
    fitted = fit._model
    require_room(PACKED_BYTES * (fitted.basis.root.size + 2 * fitted.covariance.matrix.size))
    model = schema.RegressionModel(
        family=fitted.family.name,
        link=fitted.family.link.name,
        design=save_design(fitted.design),
        classes=_save_classes(fitted),
        coefficients=fitted.estimates,
        aliased=tuple(fitted.basis.aliased.tolist()),
        centers=fitted.basis.shift,
        centered_coefficients=fitted.shifted,
    )
    named = zip(fitted.coefficient_names, fitted.estimates.tolist(), fitted.estimated, strict=True)
    return schema.RegressionFile(
        for_reading={name: estimate for name, estimate, estimated in named if estimated},
        model=model,
        inference=_save_inference(fit),
        training=_save_training(fit),
    )


def _save_classes(fitted: FittedModel) -> schema.SavedClasses | None:
    if fitted.family.kind == "number":
        return None
    classes = fitted.response
    if fitted.family.kind == "binary":
        return save_outcomes(classes)
    levels, absent = write_values(classes.levels), write_values(classes.absent)
    return schema.SavedClasses(name=classes.name, levels=levels, reference=classes.reference, absent=absent)


def save_outcomes(outcomes: Outcomes) -> schema.SavedClasses:
    return schema.SavedClasses(name=outcomes.name, levels=write_values([outcomes.other, outcomes.event]), reference=0)


def load_outcomes(saved: schema.SavedClasses) -> Outcomes:
    require((len(saved.levels), saved.reference) == (2, 0), "a binary response has the non-event, and then the event")
    other, event = read_values(saved.levels)
    return Outcomes(saved.name, event, other)


def _save_inference(fit: Fit) -> schema.RegressionInference:
    fitted: Any = fit._model
    basis, covariance, profile = fitted.basis, fitted.covariance, None
    if fitted.firth and "statistic" not in (table := fit._shown_coefficients):
        profile = schema.SavedProfile(**{name: table[name].to_numpy() for name in ("p_value", "conf_low", "conf_high")})
    return schema.RegressionInference(
        basis=schema.SavedBasis(
            columns="centered" if basis.well_conditioned else "orthonormal",
            r_factor=basis.root,
            column_sums=basis.sums,
            total_weight=basis.total_weight,
        ),
        coefficients=fitted.working,
        covariance_type=covariance.kind,
        covariance=covariance.matrix,
        inverse_information=covariance.unscaled,
        cluster_column=covariance.cluster,
        clusters=covariance.n_clusters or None,
        unreliable_terms=covariance.unsupported,
        profile=profile,
    )


def _save_training(fit: Fit) -> schema.RegressionTraining:
    fitted, squares = fit._model, None
    weight_kind: Any = fit.weight_kind
    if fitted.family.least_squares:
        squares = schema.SumsOfSquares(residual=fitted.rss, about_mean=fitted.centred_squares, total=fitted.tss)
    return schema.RegressionTraining(
        n=fit.n,
        weights=None if fitted.weights is None else schema.SavedWeights(column=fitted.weights, type=weight_kind),
        class_counts=tuple(fitted.counts.tolist()),
        log_likelihood=fitted.log_likelihood,
        sums_of_squares=squares,
        firth=schema.SavedFirth(likelihood_ratio=fitted.penalized_ratio) if fitted.firth else None,
        complete_columns=fitted.complete_in,
        notes=save_notes(fit.notes),
    )


def load_regression(saved: schema.RegressionFile, functions: Functions) -> Fit:
    model, inference, training = saved.model, saved.inference, saved.training
    require(model.family in FAMILIES, f"this version of modelkit has no family {model.family!r}")
    family, design = family_named(model.family), load_design(model.design, functions)
    require(model.link == family.link.name, f"the link of {family.name} is {family.link.name}")
    require(len(design.column_names) == model.centers.size, "its design and its coefficients differ in number")
    response = bool(model.classes), model.ordered, model.centered_coefficients.ndim == 2, bool(training.sums_of_squares)
    expected = family.kind != "number", family.ordered, family.kind == "classes", family.least_squares
    require(response == expected, f"its response is not of the kind that {family.name} fits")
    require(not training.firth or "firth" in family.options, f"{family.name} has no Firth penalty")
    basis = Basis(
        shift=model.centers,
        kept=model.kept,
        root=inference.basis.r_factor,
        intercept=model.design.intercept,
        sums=inference.basis.column_sums,
        total_weight=inference.basis.total_weight,
        orthonormal=inference.basis.columns == "orthonormal",
    )
    covariance = Covariance(
        kind=inference.covariance_type,
        matrix=inference.covariance,
        unscaled=inference.inverse_information,
        cluster=inference.cluster_column,
        n_clusters=inference.clusters or 0,
        unsupported=inference.unreliable_terms,
    )
    squares, weights = training.sums_of_squares, training.weights
    fitted = FittedModel(
        family=family,
        design=design,
        response=_load_response(saved, family.kind, design.formula.response.name),
        weights=weights.column if weights else None,
        frequencies=weights.type == "frequency" if weights else not family.estimates_dispersion,
        basis=basis,
        working=inference.coefficients,
        shifted=model.centered_coefficients,
        estimates=model.coefficients,
        covariance=covariance,
        n=plainest(training.n),
        log_likelihood=float(training.log_likelihood),
        counts=np.array(training.class_counts, dtype=float),
        rss=squares.residual if squares else np.nan,
        centred_squares=squares.about_mean if squares else np.nan,
        tss=squares.total if squares else np.nan,
        penalty=Firth() if training.firth else None,
        penalized_ratio=float(training.firth.likelihood_ratio) if training.firth else np.nan,
        complete_in=training.complete_columns,
    )
    fit = family.result(fitted, load_notes(training.notes))
    if inference.profile:
        _load_profile(fit, inference.profile)
    return fit


def _load_response(saved: schema.RegressionFile, kind: str, name: str) -> Response:
    if (classes := saved.model.classes) is None:
        return Numbers(name)
    if kind == "binary":
        return load_outcomes(classes)
    require(all(saved.training.class_counts), "a class has no rows")
    return Classes(classes.name, read_values(classes.levels), classes.reference, read_values(classes.absent))


def _load_profile(fit: Fit, profile: schema.SavedProfile) -> None:
    """Fill in the fit's cached table, which it cannot work out without its rows."""
    low, high = profile.conf_low, profile.conf_high
    table = fit.tidy().drop(columns="statistic").assign(p_value=profile.p_value, conf_low=low, conf_high=high)
    vars(fit)["_shown_coefficients"] = table.assign(odds_ratio_low=np.exp(low), odds_ratio_high=np.exp(high))
