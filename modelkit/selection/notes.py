"""What a search says about itself."""

from modelkit.core.notes import Template

OPTIMISTIC = Template(
    "optimistic",
    "The terms were chosen on these same rows, so the p-values, limits and measures of fit are optimistic. "
    "Use cross_validate for an honest error, and bootstrap to see how stable the choice is.",
)
