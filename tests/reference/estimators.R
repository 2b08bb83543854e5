# Writes estimators.csv and estimators.json. Run from this folder: Rscript estimators.R
suppressMessages({library(quantreg); library(MASS); library(jsonlite)})
set.seed(7)
n <- 301
d <- data.frame(x = round(runif(n, 1, 9), 3), z = round(rnorm(n), 3), g = sample(c("a", "b", "c"), n, TRUE))
d$y <- round(3 + 0.8 * d$x - d$z + c(a = 0, b = 1, c = -2)[d$g] + 0.4 * d$x * rt(n, 3), 4)
write.csv(d, "estimators.csv", row.names = FALSE)
formulas <- c("y ~ x + z + g", "y ~ g * x", "y ~ x + z - 1")
cases <- list()
for (f in formulas) {
  for (q in c(0.13, 0.5, 0.9)) {
    fit <- rq(as.formula(f), q, d)
    table <- summary(fit, se = "ker")$coefficients
    cases[[length(cases) + 1]] <- list(model = "quantile", formula = f, options = list(q = q), term = rownames(table),
      estimate = table[, 1], std_error = table[, 2], p_value = table[, 4], loss = fit$rho)
  }
  # rlm rounds the normal quartile in its scale to 0.6745. These constants undo that.
  exact <- 0.6745 / qnorm(0.75)
  huber <- rlm(as.formula(f), d, k = 1.345 * exact, acc = 1e-13, maxit = 500)
  bisquare <- rlm(as.formula(f), d, psi = psi.bisquare, c = 4.685 * exact, acc = 1e-13, maxit = 500)
  for (norm in c("huber", "bisquare")) {
    fit <- get(norm)
    table <- summary(fit)$coefficients
    cases[[length(cases) + 1]] <- list(model = "robust", formula = f, options = list(norm = norm), term = rownames(table),
      estimate = table[, 1], std_error = table[, 2], sigma = fit$s * exact, weights = fit$w[1:20])
  }
}
versions <- list(R = R.version.string, quantreg = format(packageVersion("quantreg")), MASS = format(packageVersion("MASS")))
write_json(list(versions = versions, cases = cases), "estimators.json", digits = 12, auto_unbox = TRUE)
