# Writes glm.csv and glm.json. Run it in this folder: Rscript glm.R
suppressMessages({library(MASS); library(car); library(sandwich); library(statmod); library(jsonlite)})

set.seed(16)
n <- 160
d <- data.frame(x = round(runif(n, -1, 1), 3), g = sample(c("a", "b", "c"), n, TRUE), firm = rep(1:32, 5),
                w = round(runif(n, 0.5, 3), 2), k = sample(1:3, n, TRUE), o = round(runif(n, 0, 0.04), 4),
                years = round(runif(n, 0.3, 2), 2), m = sample(4:15, n, TRUE))
mu <- exp(1.2 + 0.25 * d$x + 0.2 * (d$g == "b"))
d$count <- rnbinom(n, mu = mu * d$years, size = 3)
d$amount <- round(rgamma(n, 6, 18 / mu), 4)
d$loss <- round(rgamma(n, 2 * rpois(n, mu / 2), 2), 4)
d$events <- rbinom(n, d$m, mu / 10)
d$bad <- rbinom(n, 1, mu / 10)
d$share <- d$events / d$m
write.csv(d, "glm.csv", row.names = FALSE)
d <- read.csv("glm.csv", stringsAsFactors = TRUE)

control <- glm.control(epsilon = 1e-14, maxit = 500)
grid <- list(
  list("gaussian", "amount", gaussian, c("identity", "log", "inverse")),
  list("poisson", "count", poisson, c("log", "identity", "sqrt")),
  list("quasipoisson", "count", quasipoisson, "log"),
  list("negative_binomial", "count", NULL, c("log", "sqrt")),
  list("gamma", "amount", Gamma, c("log", "inverse", "identity")),
  list("inverse_gaussian", "amount", inverse.gaussian, c("log", "1/mu^2")),
  list("tweedie", "loss", function(link) tweedie(1.4, c(log = 0, sqrt = 0.5)[[link]]), c("log", "sqrt")),
  list("fractional", "share", quasibinomial, c("logit", "probit")),
  list("binomial", "bad", binomial, c("logit", "probit", "cloglog", "cauchit")),
  list("binomial", "cbind(events, m - events)", binomial, c("logit", "probit", "cloglog", "log", "identity"))
)

# R stops on the change in deviance, which leaves the estimates only half its digits. Restarts supply the rest.
converged <- function(formula, family, weights, start) {
  d$prior <- weights
  for (round in 1:25) {
    fit <- do.call(glm, list(formula, family, d, weights = quote(prior), start = start, control = control))
    start <- coef(fit)
  }
  fit
}

# confint() interpolates its profile. This solves for the end of the interval.
profile_end <- function(fit, side) {
  X <- model.matrix(fit); b <- coef(fit); se <- sqrt(vcov(fit)["x", "x"]); s <- summary(fit)$dispersion
  base <- if (is.null(fit$offset)) 0 else fit$offset
  gap <- function(value) {
    start <- b[-2] + vcov(fit)[-2, 2] / se^2 * (value - b[2])
    held <- glm.fit(X[, -2], fit$y, fit$prior.weights, start, offset = base + value * X[, 2], family = fit$family,
                    control = control)
    (held$deviance - fit$deviance) / s - qchisq(0.95, 1)
  }
  uniroot(gap, b[2] + side * c(1.6, 2.4) * se, tol = 1e-12)$root
}

describe <- function(name, response, make, link, weighted, offset) {
  shift <- if (link == "log" && response %in% c("count", "loss")) "offset(log(years))" else "offset(o)"
  text <- paste(response, "~ x + g", if (offset) paste("+", shift), if (link == "log" && !weighted) "+ x:g")
  formula <- as.formula(trimws(text))
  column <- if (!weighted) NULL else if (response == "bad") "k" else if (name == "binomial") "m" else "w"
  weights <- if (weighted) d[[column]] else rep(1, n)
  family <- if (is.null(make)) poisson(link) else do.call(make, list(link))
  centre <- mean(d[[if (startsWith(response, "cbind")) "share" else response]])
  fit <- converged(formula, family, weights, c(family$linkfun(centre), rep(0, ncol(model.matrix(formula, d)) - 1)))
  if (is.null(make)) {
    d$prior <- weights
    for (round in 1:5) fit <- do.call(glm.nb, list(formula, d, weights = quote(prior), start = coef(fit), link = link,
                                                   control = glm.control(epsilon = 1e-12, maxit = 100)))
  }
  s <- summary(fit)
  free <- !name %in% c("poisson", "binomial", "negative_binomial")
  errors <- function(v) unname(sqrt(diag(v)))
  new <- predict(fit, d[1:3, ], se.fit = TRUE)
  list(
    family = name, link = link, formula = trimws(text), weights = column,
    estimate = unname(coef(fit)), std_error = errors(vcov(fit)), p_value = unname(coef(s)[, 4]),
    deviance = deviance(fit), null_deviance = fit$null.deviance, df_resid = fit$df.residual,
    dispersion = if (is.null(make)) 1 / fit$theta else s$dispersion, aic = AIC(fit),
    lr = Anova(fit)[[1]], wald = Anova(fit, test.statistic = "Wald")$Chisq,
    f_p_value = if (free) head(Anova(fit, test.statistic = "F")[[4]], -1),
    sequential = anova(fit)$Deviance[-1] / s$dispersion,
    robust = sapply(c("HC0", "HC1", "HC2", "HC3"), function(type) errors(vcovHC(fit, type = type)), simplify = FALSE),
    clustered = errors(vcovCL(fit, cluster = d$firm, type = "HC1")),
    linear = unname(new$fit), linear_error = unname(new$se.fit), mean = unname(fitted(fit)[1:3]),
    profile = c(profile_end(fit, -1), profile_end(fit, 1)), confint = unname(suppressMessages(confint(fit, "x")))
  )
}

fits <- list()
for (row in grid) for (link in row[[4]]) for (weighted in c(FALSE, TRUE)) for (offset in c(FALSE, TRUE)) {
  response <- if (weighted && startsWith(row[[2]], "cbind")) "share" else row[[2]]
  fits[[length(fits) + 1]] <- suppressWarnings(describe(row[[1]], response, row[[3]], link, weighted, offset))
}

versions <- sapply(c("base", "MASS", "car", "sandwich", "statmod"), function(p) format(packageVersion(p)))
lines <- sapply(fits, toJSON, auto_unbox = TRUE, digits = I(11), null = "null", na = "null")
writeLines(c(paste0('{"versions": ', toJSON(as.list(versions), auto_unbox = TRUE), ', "fits": ['),
             paste(lines, collapse = ",\n"), "]}"), "glm.json")
