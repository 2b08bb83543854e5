# Stores R's measures of a score that takes few values. Run from this folder: Rscript cards.R
suppressPackageStartupMessages({ library(pROC); library(jsonlite) })

set.seed(2)
n <- 600
d <- data.frame(grade = sample(1:8, n, TRUE), side = sample(c("east", "west"), n, TRUE), times = sample(1:3, n, TRUE))
d$bad <- rbinom(n, 1, plogis(0.8 - 0.4 * d$grade))
write.csv(d, "cards.csv", row.names = FALSE, quote = FALSE)

measured <- function(rows) {
  limits <- ci.auc(roc(rows$bad, rows$grade, levels = c(0, 1), direction = ">"), method = "delong")
  gap <- suppressWarnings(ks.test(rows$grade[rows$bad == 1], rows$grade[rows$bad == 0]))$statistic
  list(n = nrow(rows), auc = limits[2], auc_low = limits[1], auc_high = limits[3], ks = unname(gap))
}
answers <- c(lapply(split(d, d$side), measured), list(all = measured(d), repeated = measured(d[rep(1:n, d$times), ])))
answers$versions <- list(R = R.version.string, pROC = as.character(packageVersion("pROC")))
write_json(answers, "cards.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
