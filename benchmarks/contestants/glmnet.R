# Cross-validate glmnet with the folds spread over two processes. Arguments: folder, model.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
Z <- matrix(read("Z"), length(y))
ids <- read("ids")
strengths <- read("strengths")
binary <- grepl("logistic", arguments[2])
glmnet.control(fdev = 0, devmax = 1)

one_fold <- function(fold) {
  out <- ids == fold
  fit <- glmnet(Z[!out, ], y[!out], family = if (binary) "binomial" else "gaussian",
                alpha = as.numeric(arguments[2] != "logistic"), lambda = strengths,
                standardize = FALSE)
  if (fold < 0) return(as.matrix(coef(fit, s = strengths)))
  scores <- predict(fit, Z[out, ], s = strengths)
  colSums(if (binary) log1p(exp(scores)) - y[out] * scores else (scores - y[out])^2)
}
if (length(Z) < 1e6) invisible(one_fold(0))  # R's own first-call cost would swamp a small job.
cores <- if (length(Z) < 1e5) 1 else 2
seconds <- system.time(found <- parallel::mclapply(-1:max(ids), one_fold, mc.cores = cores))[[3]]
best <- which.min(Reduce(`+`, found[-1]))
writeBin(as.double(c(seconds, best - 1, found[[1]][, best])), file.path(arguments[1], "out"))
