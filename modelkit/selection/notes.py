"""What a search says about itself."""

from modelkit.core.notes import Template

OPTIMISTIC = Template(
    "optimistic",
    "The terms were chosen on these same rows, so the p-values, confidence intervals and measures of fit are "
    "optimistic. Use cross_validate for an honest error, and bootstrap to see how stable the choice is.",
)
FITS_NOISE = Template(
    "selection_fits_noise",
    "The chosen model spends {coefficients:count(coefficient)} on {rows:count(row)}. With more candidates than rows, "
    "some will fit noise almost perfectly: set max_terms=, and cross-validate.",
)

# Terms and subsets that were passed over.
TERM_ALIASED = Template(
    "term_aliased",
    "{terms:and} were passed over: each is aliased with other terms.",
    one="{terms:and} was passed over: it is aliased with other terms.",
)
TERM_SATURATES = Template(
    "term_saturates",
    "{terms:and} were passed over: each would leave no residual degree of freedom.",
    one="{terms:and} was passed over: it would leave no residual degree of freedom.",
)
TERM_SEPARATES = Template(
    "term_separates",
    "{terms:and} were passed over: each separates the outcomes.",
    one="{terms:and} was passed over: it separates the outcomes.",
)
TERM_SEPARATES_JOINTLY = Template(
    "term_separates_jointly",
    "{terms:and} were passed over: each separates the outcomes together with other terms.",
    one="{terms:and} was passed over: it separates the outcomes together with {others:and}.",
)
TERM_DIVERGES = Template(
    "term_diverges",
    "{terms:and} were passed over: each keeps the fit from converging.",
    one="{terms:and} was passed over: it keeps the fit from converging.",
)
TERM_LACKS_PARENT = Template(
    "term_lacks_parent",
    "{terms:and} were passed over: each contains a term that has no estimate.",
    one="{terms:and} was passed over: it contains {others:and}.",
)
SUBSETS_SEPARATE = Template(
    "subsets_separate",
    "Subsets with {terms:and} were passed over: that combination separates the outcomes.",
    one="Subsets with {terms:and} were passed over: it separates the outcomes.",
)
SUBSETS_DIVERGE = Template(
    "subsets_diverge",
    "Subsets with {terms:and} were passed over: that combination keeps the fit from converging.",
    one="Subsets with {terms:and} were passed over: it keeps the fit from converging.",
)
_CHARGED = (
    "A subset is charged only for the coefficients that it can estimate, and of subsets that fit alike the one with "
    "fewer or earlier terms comes first."
)
SUBSETS_ALIASED = Template(
    "subsets_aliased",
    "With all terms in, {columns:and} are aliased. " + _CHARGED,
    one="With all terms in, {columns:and} is aliased. " + _CHARGED,
)

# How a search ended.
PATH_TIMED_OUT = Template(
    "path_timed_out", "The time limit of {seconds:g} s ended the search early: this model is not proven final."
)
REACHED_MAX_TERMS = Template("reached_max_terms", "The search stopped at max_terms={max_terms}.")
NO_MOVE_LEFT = Template("no_move_left", "No term is left to move.")
BEST_ENTRY_DECLINED = Template(
    "best_entry_declined",
    "No further step improves {criterion}: the best, adding {term}, would give {value:,.{decimals}f}.",
)
BEST_REMOVAL_DECLINED = Template(
    "best_removal_declined",
    "No further step improves {criterion}: the best, dropping {term}, would give {value:,.{decimals}f}.",
)
WOULD_CYCLE = Template(
    "search_would_cycle", "The search stopped because adding {term} would bring back a model that it had already left."
)
ALL_TERMS_STAY = Template("all_terms_stay", "Every term may stay at {p_stay:g}: the weakest, {term}, has {p_value:p}.")
NO_TERM_ENTERS = Template(
    "no_term_enters", "No other term enters at {p_enter:g}: the strongest, {term}, has {p_value:p}."
)
SUBSETS_TIMED_OUT = Template(
    "subsets_timed_out",
    "The time limit of {seconds:g} s ended the search early: this is the best found so far, and is not proven to be "
    "the best.",
)
SUBSETS_EXACT = Template("subsets_exact", "The search is exact: no subset has a better {criterion}.")
SUBSETS_EXACT_UP_TO = Template(
    "subsets_exact_up_to",
    "The search is exact: no subset of up to {max_terms:count(term)} has a better {criterion}.",
)
