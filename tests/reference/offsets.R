# Offsets in lm, and average marginal effects. Run from this folder: Rscript offsets.R
library(marginaleffects)
set.seed(1)
n <- 150
d <- data.frame(x = round(rnorm(n), 2), g = sample(c("a", "b", "c"), n, TRUE), t = round(runif(n, 0.2, 3), 2),
                o = round(rnorm(n, 0, 0.4), 2), n = sample(1:9, n, TRUE))
d$count <- rpois(n, d$t * exp(0.4 * d$x + 0.3 * (d$g == "b")))
d$cost <- round(rgamma(n, 5) * exp(0.2 * d$x + d$o), 2)
d$hits <- rbinom(n, d$n, plogis(0.5 * d$x + d$o))
d$event <- rbinom(n, 1, plogis(0.5 * d$x + d$o))
write.csv(d, "offsets.csv", row.names = FALSE)

linear <- lm(cost ~ x + g + offset(o), d, weights = n)
s <- summary(linear)
ols <- list(estimate = coef(s)[, 1], std_error = coef(s)[, 2], r_squared = s$r.squared,
            adj_r_squared = s$adj.r.squared, statistic = s$fstatistic[[1]], sum_sq = car::Anova(linear)[["Sum Sq"]],
            limits = unname(predict(linear, d[1:5, ], interval = "prediction", weights = d$n[1:5])))

effects <- function(formula, family, link, wts = FALSE) {
  fit <- glm(as.formula(formula), get(family)(link), d, control = list(epsilon = 1e-14, maxit = 99))
  slopes <- avg_slopes(fit, variables = c("x", "g"), newdata = d, wts = wts, numderiv = list("fdcenter", eps = 1e-4))
  slopes <- slopes[order(slopes$term != "x", slopes$contrast), ]
  list(formula = formula, family = tolower(family), link = link, estimate = slopes$estimate, std_error = slopes$std.error)
}
marginal <- list(
  effects("count ~ x + g + offset(log(t))", "poisson", "log"),
  effects("count ~ x * g + I(x^2) + offset(log(t))", "quasipoisson", "log"),
  effects("count ~ x + g + offset(log(t)) + offset(o)", "poisson", "log"),
  effects("cost ~ x + g + offset(o)", "Gamma", "log"),
  effects("cost ~ x + g", "Gamma", "inverse"),
  effects("event ~ x + g + offset(o)", "binomial", "logit"),
  effects("event ~ x + g + offset(log(t))", "binomial", "cloglog"),
  effects("cbind(hits, n - hits) ~ x * g + offset(o)", "binomial", "probit", wts = "n")
)
versions <- list(R = R.version.string, marginaleffects = as.character(packageVersion("marginaleffects")))
jsonlite::write_json(list(versions = versions, ols = ols, marginal = marginal), "offsets.json", digits = 12, auto_unbox = TRUE)
