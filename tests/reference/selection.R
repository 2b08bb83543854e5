# Stores the paths of R's step and the subsets of leaps. Run from this folder: Rscript selection.R
suppressPackageStartupMessages({ library(leaps); library(jsonlite) })

set.seed(11)
n <- 150
x <- matrix(rnorm(n * 9), n) %*% chol(0.7^abs(outer(1:9, 1:9, "-")))
d <- data.frame(round(x, 3)); names(d) <- paste0("x", 1:9)
# A proxy for two real inputs enters first and has to leave again.
d$proxy <- round(d$x1 + d$x6 + rnorm(n, sd = 0.7), 3)
d$g <- sample(c("a", "b", "c"), n, TRUE); d$h <- sample(c("no", "yes"), n, TRUE)
d$w <- round(runif(n, 0.3, 3), 2); d$f <- sample(1:3, n, TRUE)
eta <- with(d, x1 + x6 - 0.4 * x3 + 0.8 * (g == "b") + 0.9 * x2 * (g == "c") + 0.6 * (h == "yes"))
d$y <- round(eta + rnorm(n), 3); d$event <- rbinom(n, 1, plogis(eta - 0.5))
write.csv(d, "selection.csv", row.names = FALSE, quote = FALSE)

numbers <- paste(c(paste0("x", 1:9), "proxy"), collapse = " + ")
grid <- expand.grid(
  response = c("y", "event"), method = c("forward", "backward", "stepwise"), criterion = c("aic", "bic"),
  variant = 1:3, stringsAsFactors = FALSE
)
paths <- lapply(split(grid, seq_len(nrow(grid))), function(case) {
  right <- if (case$variant == 1) numbers else "x1 + x2 + x3 + x6 + x8 + proxy + g + h + x2:g + x1:x3 + g:h"
  keep <- if (case$variant == 3) c("x8", "h") else character()
  weights <- if (case$variant != 3) NULL else if (case$response == "y") "w" else "f"
  d$used <- if (is.null(weights)) 1 else d[[weights]]
  full <- as.formula(paste(case$response, "~", right)); lower <- reformulate(c("1", keep), case$response)
  start <- if (case$method == "backward") full else lower
  fit <- if (case$response == "y") lm(start, d, weights = used) else
    glm(start, binomial, d, weights = used, control = list(epsilon = 1e-14, maxit = 100))
  rows <- if (case$response == "y") n else sum(d$used)
  log <- step(
    fit, list(lower = lower, upper = full), direction = sub("stepwise", "both", case$method),
    k = if (case$criterion == "aic") 2 else log(rows), trace = 0
  )$anova
  list(
    formula = paste(case$response, "~", right), method = case$method, criterion = case$criterion, keep = I(keep),
    weights = weights, moves = I(as.character(log$Step)[-1]), df = I(abs(log$Df[-1])),
    deviance = I(log[["Resid. Dev"]]), value = I(log$AIC)
  )
})

subsets <- lapply(list(list(), list(weights = "w"), list(keep = "x9")), function(case) {
  d$used <- if (is.null(case$weights)) 1 else d$w
  right <- paste(c(case$keep, numbers), collapse = " + ")
  found <- summary(regsubsets(
    as.formula(paste("y ~", right)), d, weights = d$used, nbest = 3, nvmax = 10, force.in = if (length(case$keep)) 1
  ))
  list(
    formula = paste("y ~", numbers), weights = case$weights, keep = I(as.character(case$keep)),
    terms = unname(apply(found$which[, -1], 1, function(held) I(names(which(held))))),
    rss = found$rss, cp = found$cp, r_squared = found$rsq, adj_r_squared = found$adjr2
  )
})

versions <- list(R = as.character(getRversion()), leaps = as.character(packageVersion("leaps")))
write_json(
  list(versions = versions, paths = unname(paths), subsets = subsets), "selection.json",
  auto_unbox = TRUE, digits = 12, null = "null"
)
