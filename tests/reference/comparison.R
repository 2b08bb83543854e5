# Writes comparison.csv and comparison.json, for tests/evaluation/test_glm_comparison.py.
library(MASS)
set.seed(16)
n <- 150
d <- data.frame(x = round(rnorm(n), 3), z = round(rnorm(n), 3), g = sample(c("a", "b", "c"), n, TRUE))
d$years <- round(runif(n, 0.2, 2), 2)
mu <- exp(0.5 + 0.4 * d$x + 0.25 * (d$g == "b"))
d$claims <- rnbinom(n, mu = mu * d$years, size = 8)
d$cost <- round(rgamma(n, 3, 3 / (100 * mu)), 2)
d$n <- sample(3:12, n, TRUE)
d$dead <- rbinom(n, d$n, mu / (2 + mu))
write.csv(d, "comparison.csv", row.names = FALSE)

tight <- glm.control(1e-13, 200)
nested <- function(response, family, test) {
  small <- glm(as.formula(paste(response, "x")), family, d, control = tight)
  large <- glm(as.formula(paste(response, "x + z + g")), family, d, control = tight)
  table <- anova(small, large, test = test)
  list(statistic = table[2, if (test == "F") "F" else "Deviance"], p_value = table[2, ncol(table)])
}
counts <- "claims ~ offset(log(years)) +"
small <- glm.nb(claims ~ offset(log(years)) + x, d, control = tight)
large <- glm.nb(claims ~ offset(log(years)) + x + z + g, d, control = tight)
plain <- glm(claims ~ offset(log(years)) + x, poisson, d, control = tight)
ratio <- 2 * as.numeric(logLik(small) - logLik(plain))
costs <- list(lm(cost ~ x, d), glm(cost ~ x, Gamma("log"), d, control = tight),
              glm(cost ~ x, inverse.gaussian("log"), d, control = tight))
results <- list(
  version = R.version.string,
  poisson = nested(counts, poisson, "LRT"),
  quasipoisson = nested(counts, quasipoisson, "F"),
  gamma = nested("cost ~", Gamma("log"), "F"),
  binomial = nested("cbind(dead, n - dead) ~", binomial, "LRT"),
  negative_binomial = list(statistic = anova(small, large)[2, "LR stat."], p_value = anova(small, large)[2, "Pr(Chi)"]),
  boundary = list(statistic = ratio, p_value = pchisq(ratio, 1, lower.tail = FALSE) / 2),
  aic = sapply(costs, AIC),
  bic = sapply(costs, BIC),
  count_interval = as.numeric(poisson.test(7, 12)$conf.int)
)
jsonlite::write_json(results, "comparison.json", digits = NA, auto_unbox = TRUE)
