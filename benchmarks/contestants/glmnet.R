# Cross-validate glmnet with the folds spread over the cores. Arguments: folder, model.
# It writes the seconds, each fold's mean losses, and the path on all rows.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)
y <- read("y")
Z <- if (file.exists(path("rows"))) {
  sparseMatrix(i = read("rows"), p = read("starts"), x = read("Z"), index1 = FALSE,
               dims = c(length(y), length(read("starts")) - 1))
} else {
  matrix(read("Z"), length(y))
}
ids <- read("ids")
strengths <- read("strengths")
thresh <- 1e-7 * read("tighten")
binary <- grepl("logistic", arguments[2])
glmnet.control(fdev = 0, devmax = 1)

one_fold <- function(fold) {
  out <- ids == fold
  fit <- glmnet(Z[!out, ], y[!out], family = if (binary) "binomial" else "gaussian",
                alpha = as.numeric(arguments[2] != "logistic"), lambda = strengths,
                standardize = FALSE, thresh = thresh, maxit = 1e7)
  if (fold < 0) return(as.matrix(coef(fit, s = strengths)))
  scores <- predict(fit, Z[out, ], s = strengths)
  colMeans(if (binary) log1p(exp(scores)) - y[out] * scores else (scores - y[out])^2)
}
cells <- prod(dim(Z))
if (cells < 1e6) invisible(one_fold(0))  # R's own first-call cost would swamp a small job.
seconds <- Inf
for (cores in c(parallel::detectCores(), 1)) {  # Forking can cost a small job more than it saves.
  took <- system.time(found <- parallel::mclapply(-1:max(ids), one_fold, mc.cores = cores))[[3]]
  seconds <- min(seconds, took)
  if (seconds > 0.5) break
}
writeBin(as.double(c(seconds, unlist(found[-1]), found[[1]])), path("out"))
