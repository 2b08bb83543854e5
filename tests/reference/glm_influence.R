# Writes glm_influence.json from glm.csv. Run it in this folder: Rscript glm_influence.R
suppressMessages({library(MASS); library(car); library(statmod); library(jsonlite)})

d <- read.csv("glm.csv", stringsAsFactors = TRUE)
control <- glm.control(epsilon = 1e-14, maxit = 500)
cases <- list(
  list("count ~ x + g + offset(log(years))", poisson(), list(family = "poisson")),
  list("count ~ x + g", poisson("sqrt"), list(family = "poisson", link = "sqrt", weights = "w")),
  list("count ~ x + g + offset(log(years))", quasipoisson(), list(family = "quasipoisson", cov = "HC1")),
  list("count ~ x + g + offset(log(years))", NULL, list(family = "negative_binomial")),
  list("amount ~ x + g + offset(o)", gaussian("log"), list(family = "gaussian", link = "log", weights = "w")),
  list("amount ~ x + g", Gamma("log"), list(family = "gamma", weights = "w")),
  list("amount ~ x + g", inverse.gaussian("log"), list(family = "inverse_gaussian")),
  list("loss ~ x + g", tweedie(1.4, 0), list(family = "tweedie", power = 1.4, weights = "w")),
  list("share ~ x + g", quasibinomial(), list(family = "fractional")),
  list("cbind(events, m - events) ~ x + g", binomial("probit"), list(family = "binomial", link = "probit")),
  list("bad ~ x + g + offset(years)", binomial(), list(family = "binomial"))
)

fits <- lapply(cases, function(case) {
  options <- case[[3]]
  d$prior <- if (is.null(options$weights)) 1 else d[[options$weights]]
  formula <- as.formula(case[[1]])
  start <- NULL
  # R stops on the change in deviance, which leaves the estimates only half its digits. Restarts supply the rest.
  for (round in 1:10) {
    fit <- if (is.null(case[[2]])) glm.nb(formula, d, start = start, control = glm.control(1e-11, 100))
           else glm(formula, case[[2]], d, weights = prior, start = start, control = control)
    start <- coef(fit)
  }
  rows <- list(leverage = hatvalues(fit), standardized = rstandard(fit, type = "pearson"),
               cooks_distance = cooks.distance(fit))
  if (!startsWith(case[[1]], "bad")) rows$standardized_deviance <- rstandard(fit)
  # rstudent() gives a negative binomial a dispersion that the fit does not have.
  if (!is.null(case[[2]])) rows$studentized <- rstudent(fit)
  if (options$family %in% c("gaussian", "gamma", "inverse_gaussian")) rows$quantile_residual <- qresid(fit)
  list(formula = case[[1]], options = options, vif = unname(vif(fit)[, 1]),
       rows = lapply(rows, function(values) unname(values[1:20])))
})
versions <- sapply(c("base", "MASS", "car", "statmod"), function(p) format(packageVersion(p)))
lines <- sapply(fits, toJSON, auto_unbox = TRUE, digits = I(10))
writeLines(c(paste0('{"versions": ', toJSON(as.list(versions), auto_unbox = TRUE), ', "fits": ['),
             paste(lines, collapse = ",\n"), "]}"), "glm_influence.json")
