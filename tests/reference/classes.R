# Stores the answers of multinom and polr. Run from this folder: Rscript classes.R
suppressPackageStartupMessages({
  library(MASS); library(nnet); library(car); library(sandwich); library(jsonlite)
})

set.seed(7)
n <- 300
d <- data.frame(
  x1 = round(rnorm(n), 3), x2 = round(rexp(n) + 0.1, 3), g = sample(c("a", "b", "c"), n, TRUE),
  h = sample(c("no", "yes"), n, TRUE), f = sample(0:4, n, TRUE), firm = sample(40, n, TRUE)
)
grades <- c("poor", "fair", "good", "best")
latent <- with(d, x1 - 0.5 * x2 + (g == "b") + 0.6 * x1 * (h == "yes") + rlogis(n))
d$grade <- grades[findInterval(latent, c(-1.4, -0.2, 1)) + 1]
utility <- with(d, cbind(0, 0.8 * x1, 0.5 * (g == "c") - 0.4 * x2, 0.3 - x1 * (h == "yes"))) - log(matrix(rexp(4 * n), n))
d$mode <- c("bus", "car", "rail", "walk")[max.col(utility)]
d$gap <- replace(round(d$x1 + rnorm(n), 3), c(10, 50, 77), NA)
write.csv(d, "classes.csv", row.names = FALSE, quote = FALSE)
d$grade <- factor(d$grade, grades, ordered = TRUE)
d$mode <- relevel(factor(d$mode), "rail")

answers <- function(fit, estimate, std_error, right, weighted) {
  tests <- Anova(fit)
  list(
    right = right, weighted = weighted, estimate = as.list(estimate), std_error = as.list(std_error),
    deviance = deviance(fit), aic = AIC(fit), probabilities = as.data.frame(predict(fit, d[1:5, ], type = "probs")),
    called = as.character(predict(fit, d[1:5, ])), terms = I(rownames(tests)), lr = I(tests[[1]]), df = I(tests$Df)
  )
}

stored <- list(multinomial = list(), ordinal = list())
for (right in c("x1", "x1 + x2 + g", "x1 * h + g", "log(x2) + I(x1^2) + gap", "g * h")) {
  for (weighted in c(FALSE, TRUE)) {
    # Repeating the rows gives car::Anova the same data as the fit.
    rows <- if (weighted) d[rep(seq_len(n), d$f), ] else d
    if (grepl("gap", right)) rows <- na.omit(rows)
    fit <- do.call(multinom, list(as.formula(paste("mode ~", right)), rows, Hess = TRUE, trace = FALSE, reltol = 1e-16, maxit = 2000))
    errors <- sqrt(diag(vcov(fit)))
    own <- answers(fit, setNames(c(t(coef(fit))), names(errors)), errors, right, weighted)
    stored$multinomial <- c(stored$multinomial, list(own))
    fit <- do.call(polr, list(as.formula(paste("grade ~", right)), rows, Hess = TRUE, control = list(reltol = 1e-16, maxit = 2000)))
    own <- answers(fit, c(coef(fit), fit$zeta), sqrt(diag(vcov(fit))), right, weighted)
    stored$ordinal <- c(stored$ordinal, list(own))
  }
}

fit <- polr(grade ~ x1 + x2 + g, d, Hess = TRUE, control = list(reltol = 1e-16, maxit = 2000))
stored$profile <- unname(suppressMessages(confint(fit)))
stored$hc0 <- unname(sqrt(diag(sandwich(fit))))
stored$cluster <- unname(sqrt(diag(vcovCL(fit, cluster = d$firm, type = "HC1"))))
stored$versions <- c(R.version.string, sapply(c("MASS", "nnet", "car", "sandwich"), \(p) paste(p, packageVersion(p))))
writeLines(toJSON(stored, digits = 12, auto_unbox = TRUE, dataframe = "columns", pretty = TRUE), "classes.json")
