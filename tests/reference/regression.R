# Stores R's answers for a grid of regressions. Run from this folder: Rscript regression.R
suppressPackageStartupMessages({
  library(car); library(sandwich); library(lmtest); library(logistf); library(pROC); library(splines); library(jsonlite)
})
options(width = 200, warn = -1)

set.seed(1)
n <- 120
d <- data.frame(
  x1 = round(rnorm(n), 3), x2 = round(rexp(n) + 0.1, 3), x3 = sample(20:70, n, TRUE),
  g = sample(c("a", "b", "c", "d"), n, TRUE, c(4, 3, 2, 2)), h = sample(c("no", "yes"), n, TRUE),
  k = sample(c(5, 10, 20), n, TRUE), w = round(runif(n, 0.2, 3), 2), f = sample(1:4, n, TRUE), firm = sample(15, n, TRUE)
)
d$y <- round(with(d, 8 + x1 - 0.5 * x2 + 0.02 * x3 + (g == "b") + x1 * (h == "yes") + rnorm(n) * (0.5 + x2 / 2)), 3)
d$event <- with(d, rbinom(n, 1, plogis(0.8 * x1 - 0.4 * x2 + 0.7 * (g == "b") + 0.3)))
d$gap <- replace(round(d$x1 + rnorm(n), 3), c(10, 50, 77), NA)
d$twice <- 2 * d$x1
d$cell <- ifelse(d$g == "d", "no", d$h)
d$sure <- ifelse(d$event == 1 & d$x3 > 62, 1, 0)
write.csv(d, "regression.csv", row.names = FALSE, quote = FALSE)

# Each case: modelkit's right-hand side, R's where it differs, and the weights.
case <- function(ours, theirs = ours, weights = NULL) list(ours = ours, theirs = theirs, weights = weights)
shared <- list(
  case("x1"), case("x1 + x2 + x3"), case("x1 + g + h"), case("x1 * h + x2"), case("g * h"), case("x1 * x2 * h"),
  case("(x1 + x2 + h)^2", "x1 + x2 + h + x1:x2 + x1:h + x2:h"), case("h / x1"), case("x1 + I(x1^2) + log(x2) + sqrt(x3)"), case("poly(x3, 3) + g"),
  case("bs(x2, df=5) + x1"), case("ns(x3, df=3) * h"), case("scale(x3) + center(x2)", "scale(x3) + scale(x2, scale=FALSE)"),
  case("C(k) + x1", "factor(k) + x1"), case("C(g, ref='c') + x1", "relevel(factor(g), 'c') + x1"),
  case("C(g, Sum) + x1", "C(factor(g), contr.sum) + x1"), case("x1 + x2 - 1"), case("gap + g"),
  case("x1 + twice + x2"), case("g * cell"), case("I(x1 > 0 & x3 < 60) + x2")
)
listed <- function(values) I(unname(values))
columns <- function(table) lapply(as.list(as.data.frame(table)), listed)
test <- function(result) c(result$statistic[[1]], result$p.value[[1]])
attempt <- function(value) tryCatch(value, error = function(e) NULL)
fitted_with <- function(fitter, response, case, ...) {
  formula <- terms(as.formula(paste(response, "~", case$theirs)), keep.order = TRUE)
  do.call(fitter, list(formula, data = d, weights = if (!is.null(case$weights)) d[[case$weights]], ...))
}
described <- function(fit, response, case) list(
  formula = paste(response, "~", case$ours), weights = case$weights, estimate = listed(coef(fit)),
  std_error = listed(sqrt(diag(vcov(fit)))), p_value = listed(coef(summary(fit))[, 4]),
  robust = sapply(c("HC0", "HC1", "HC2", "HC3"), function(type) listed(sqrt(diag(vcovHC(fit, type)))), simplify = FALSE),
  cluster = listed(sqrt(diag(vcovCL(fit, cluster = d[names(resid(fit)), "firm"], type = "HC1")))),
  log_likelihood = logLik(fit)[[1]], vif = attempt(listed(as.matrix(suppressMessages(vif(fit)))[, 1])),
  type1 = columns(anova(fit, test = "Chisq")), type2 = columns(suppressMessages(Anova(fit))),
  influence = columns(cbind(leverage = hatvalues(fit), studentized = rstudent(fit), cooks_distance = cooks.distance(fit))[1:6, ])
)

linear <- function(case, response = "y") {
  fit <- fitted_with(lm, response, case)
  interval <- function(kind) columns(predict(fit, d, interval = kind, weights = if (is.null(case$weights)) 1 else d$w)[1:3, ])
  plain <- is.null(case$weights) && attr(terms(fit), "intercept") == 1 && !anyNA(coef(fit))
  c(described(fit, response, case), list(
    limits = columns(confint(fit)), sigma = sigma(fit), r_squared = summary(fit)$r.squared,
    adj_r_squared = summary(fit)$adj.r.squared, f = summary(fit)$fstatistic[[1]], aic = AIC(fit),
    confidence = interval("confidence"), prediction = interval("prediction"),
    robust_type2 = if (!anyNA(coef(fit))) listed(head(suppressMessages(Anova(fit, white.adjust = "hc3"))$F, -1)),
    dffits = listed(dffits(fit)[1:6]), dfbetas = listed(dfbetas(fit)[2, ]),
    checks = if (plain) list(
      "Breusch-Pagan" = test(bptest(fit)), "Breusch-Godfrey" = test(bgtest(fit)), "Shapiro-Wilk" = test(shapiro.test(resid(fit))),
      RESET = if (sum(!duplicated(round(fitted(fit), 8))) > fit$rank) test(resettest(fit))
    ),
    durbin_watson = if (plain) dwtest(fit)$statistic[[1]]
  ))
}

strict <- glm.control(epsilon = 1e-14, maxit = 100)
# confint() interpolates a spline through the profile, so the limits are found as roots instead.
profile_limits <- function(fit, j) {
  x <- model.matrix(fit)[, !is.na(coef(fit)), drop = FALSE]
  rise <- function(b) glm.fit(x[, -j, drop = FALSE], fit$y, fit$prior.weights, offset = b * x[, j], etastart = fit$linear.predictors, family = binomial(), control = strict)$deviance -
    deviance(fit) - qchisq(0.95, 1)
  estimate <- coef(summary(fit))[j, ]
  sapply(c(-1, 1), function(side) uniroot(rise, sort(estimate[1] + side * c(0, 3) * estimate[2]), extendInt = if (side > 0) "upX" else "downX", tol = 1e-12)$root)
}
logistic <- function(case) {
  first <- fitted_with(glm, "event", case, family = binomial(), control = glm.control(epsilon = 1e-10))
  # glm's weights lag a step behind its estimates, and a tiny epsilon would also hide aliased columns.
  fit <- fitted_with(glm, "event", case, family = binomial(), control = glm.control(epsilon = 1e-10), mustart = predict(first, d, type = "response"))
  link <- predict(fit, d, se.fit = TRUE)
  repeats <- rep(seq_along(fit$y), fit$prior.weights)
  curve <- roc(fit$y[repeats], round(fitted(fit), 12)[repeats], direction = "<", quiet = TRUE)
  c(described(fit, "event", case), list(
    deviance = deviance(fit), null_deviance = fit$null.deviance, aic = AIC(fit), link = listed(link$fit[1:3]), link_error = listed(link$se.fit[1:3]),
    profile = columns(t(sapply(seq_len(fit$rank), profile_limits, fit = fit))), auc = listed(as.numeric(ci.auc(curve))),
    ks = max(abs(curve$sensitivities + curve$specificities - 1))
  ))
}

firth <- function(case) {
  control <- logistf.control(maxit = 1000, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
  fit <- fitted_with(logistf, "event", case, control = control, plcontrol = logistpl.control(maxit = 1000, lconv = 1e-12, xconv = 1e-10))
  list(
    formula = paste("event ~", case$ours), weights = case$weights, estimate = listed(coef(fit)), std_error = listed(sqrt(diag(vcov(fit)))),
    low = listed(fit$ci.lower), high = listed(fit$ci.upper), p_value = listed(fit$prob), statistic = 2 * (fit$loglik[["full"]] - fit$loglik[["null"]])
  )
}

nested <- function(fitter, response, ...) {
  fits <- lapply(list(case("x1 + x3"), case("x1 + poly(x3, 3) + g")), function(each) fitted_with(fitter, response, each, ...))
  columns(anova(fits[[1]], fits[[2]], test = if (response == "y") "F" else "Chisq")[2, ])
}

packages <- c("base", "car", "sandwich", "lmtest", "logistf", "pROC")
write_json(list(
  versions = sapply(packages, function(name) as.character(packageVersion(name)), simplify = FALSE),
  linear = c(lapply(c(shared, list(case("x1 + g", weights = "w"), case("x1 * h + x2", weights = "w"))), linear), list(linear(case("x1 + g"), "log(y)"))),
  logistic = lapply(c(shared, list(case("x1 + g", weights = "f"), case("x1 * h + x2", weights = "f"))), logistic),
  firth = lapply(list(case("sure"), case("sure + x1 + x2"), case("x1 + h + x3"), case("sure + x1", weights = "f")), firth),
  nested = list(linear = nested(lm, "y"), logistic = nested(glm, "event", family = binomial(), control = strict))
), "regression.json", digits = I(13), auto_unbox = TRUE, null = "null", na = "null")
