# Stores paths of step and stepAIC, and score and Wald tests, for generalized linear models.
# Run from this folder: Rscript selection_glm.R
suppressPackageStartupMessages({ library(MASS); library(statmod); library(sandwich); library(jsonlite) })

set.seed(16)
n <- 300
d <- data.frame(round(matrix(rnorm(n * 5), n) %*% chol(0.6^abs(outer(1:5, 1:5, "-"))), 3)); names(d) <- paste0("x", 1:5)
# A proxy for two real inputs enters first and has to leave again.
d$proxy <- round(d$x1 + d$x4 + rnorm(n, sd = 0.6), 3)
d$g <- sample(c("a", "b", "c"), n, TRUE); d$h <- sample(c("no", "yes"), n, TRUE)
d$years <- round(runif(n, 0.3, 3), 2); d$o <- round(rnorm(n, sd = 0.5), 2); d$w <- sample(1:4, n, TRUE)
d$n <- sample(2:15, n, TRUE)
eta <- with(d, 0.3 * (x1 + x4) - 0.1 * x3 + 0.3 * (g == "b") + 0.3 * x2 * (g == "c"))
d$count <- rpois(n, d$years * exp(eta + 0.5)); d$spread <- rnegbin(n, d$years * exp(eta + 1), 3)
d$cost <- signif(rgamma(n, 4, 4 / exp(eta + 6)), 5); d$wait <- signif(rinvgauss(n, exp(eta), 8), 5)
d$loss <- signif(rgamma(n, 2 * rpois(n, exp(eta / 2)), 2 / exp(eta / 2)), 5)
d$level <- round(exp(eta + 2) + rnorm(n, sd = 0.7)^2, 3); d$y <- round(eta + d$o + rnorm(n, sd = 0.5), 3)
d$event <- rbinom(n, 1, plogis(3 * eta + d$o)); d$dead <- rbinom(n, d$n, plogis(eta))
d$share <- round(rbeta(n, 8 * plogis(eta), 8 * plogis(-eta)), 4)
write.csv(d, "selection_glm.csv", row.names = FALSE, quote = FALSE)

right <- "x1 + x2 + x3 + x4 + x5 + proxy + g + h + x2:g + g:h"
tight <- list(epsilon = 1e-13, maxit = 200)
model <- function(response, family, options, left = response, offset = "1", kind = "likelihood")
  list(response = response, family = family, options = options, left = left, offset = offset, kind = kind)
exposed <- "offset(log(years))"
models <- list(
  poisson = model("count", poisson(), list(family = "poisson", exposure = "years"), offset = exposed),
  poisson_weights = model("count", poisson(), list(family = "poisson", weights = "w")),
  logit_offset = model("event", binomial(), list(model = "logit", offset = "o"), offset = "offset(o)"),
  logit_trials = model("dead", binomial(), list(model = "logit", trials = "n"), "cbind(dead, n - dead)"),
  cloglog_trials = model(
    "dead", binomial("cloglog"), list(family = "binomial", link = "cloglog", trials = "n"), "cbind(dead, n - dead)"
  ),
  ols_offset = model("y", gaussian(), list(model = "ols", offset = "o"), offset = "offset(o)"),
  gamma = model("cost", Gamma("log"), list(family = "gamma")),
  inverse_gaussian = model("wait", inverse.gaussian("log"), list(family = "inverse_gaussian", link = "log")),
  gaussian_log = model("level", gaussian("log"), list(family = "gaussian", link = "log")),
  negative_binomial = model("spread", NULL, list(family = "negative_binomial", exposure = "years"), offset = exposed),
  quasipoisson = model(
    "spread", quasipoisson(), list(family = "quasipoisson", exposure = "years"), offset = exposed, kind = "quasi"
  ),
  tweedie = model("loss", tweedie(1.4, 0), list(family = "tweedie", power = 1.4), kind = "quasi"),
  gamma_weights = model("cost", Gamma("log"), list(family = "gamma", weights = "w"), kind = "quasi"),
  fractional = model("share", quasibinomial(), list(family = "fractional"), kind = "quasi")
)

cases <- lapply(models, function(m) {
  d$used <- if (is.null(m$options$weights)) 1 else d$w
  written <- function(terms) as.formula(paste(m$left, "~", paste(c(m$offset, terms), collapse = " + ")))
  full <- written(right); lower <- written(NULL); family <- m$family; alpha <- NULL
  if (is.null(family)) {
    alpha <- 1 / glm.nb(full, d, control = glm.control(1e-13, 200))$theta
    family <- negative.binomial(1 / alpha)
  }
  fitted <- function(formula) do.call(glm, list(formula, family, d, weights = d$used, control = tight))
  scale <- summary(fitted(full))$dispersion
  if (m$kind == "quasi") {
    # With this AIC, step goes by the deviance over a dispersion that is held fixed.
    family$aic <- function(y, n, mu, wt, dev) dev / scale
  }
  fixed <- if (m$kind == "quasi") scale else if (is.null(alpha)) 0 else 1
  grid <- expand.grid(method = c("forward", "backward", "stepwise"), criterion = c("aic", "bic"), stringsAsFactors = FALSE)
  paths <- lapply(split(grid, seq_len(nrow(grid))), function(case) {
    # stepAIC refits each neighbour for its own AIC once the glm methods of addterm and dropterm are out of the way.
    start <- fitted(if (case$method == "backward") full else lower)
    arguments <- list(
      start, list(lower = lower, upper = full), direction = sub("stepwise", "both", case$method),
      k = if (case$criterion == "aic") 2 else log(n), trace = 0
    )
    log <- if (fixed == 0 && family$family %in% c("poisson", "binomial", "gaussian")) do.call(step, arguments)$anova else
      local({
        addterm <- MASS:::addterm.default; dropterm <- MASS:::dropterm.default
        exact <- stepAIC; environment(exact) <- environment()
        do.call(exact, arguments)$anova
      })
    list(
      method = case$method, criterion = case$criterion, moves = I(as.character(log$Step)[-1]),
      deviance = I(log[["Resid. Dev"]]), value = I(log$AIC)
    )
  })
  # The score test of g beside x1, and Wald's test of it in that model. The dispersion is that of the model in hand.
  small <- fitted(written("x1")); large <- fitted(written("x1 + g")); at <- 3:4
  dispersion <- function(fit) if (is.null(alpha)) summary(fit)$dispersion else 1
  # add1 puts any offset into its regression of the residuals, which spoils its score test. anova does not.
  rao <- anova(small, large, test = "Rao")$Rao[2]
  covariance <- summary(large, dispersion = dispersion(large))$cov.scaled
  # The deviance after each term's entry beside x1, and after its removal from all terms.
  entries <- suppressWarnings(add1(small, written("x1 + x2 + g + h"))); removals <- suppressWarnings(drop1(fitted(full)))
  list(
    formula = paste(m$response, "~", right), options = m$options, kind = m$kind, dispersion = scale, alpha = alpha,
    add1 = as.list(setNames(entries$Deviance, rownames(entries))[-1]),
    drop1 = as.list(setNames(removals$Deviance, rownames(removals))[-1]),
    paths = unname(paths), score = rao / dispersion(small),
    wald = drop(coef(large)[at] %*% solve(covariance[at, at], coef(large)[at]))
  )
})

versions <- list(R = as.character(getRversion()), MASS = as.character(packageVersion("MASS")))
write_json(list(versions = versions, cases = cases), "selection_glm.json", auto_unbox = TRUE, digits = 12, null = "null")
