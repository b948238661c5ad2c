# Times one job in an R package, and prints its CPU seconds and best log-likelihood.
# Usage: Rscript peers.R JOB DATA.csv CLASSES STARTS
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2])
classes <- as.integer(arguments[3])
starts <- as.integer(arguments[4])
set.seed(1)

best_of <- function(once) max(replicate(starts, tryCatch(once(), error = function(problem) -Inf)))
as_wide <- function(column) do.call(rbind, split(data[[column]], data$id))

flexmix_job <- function(formula, model) {
  best_of(function() flexmix::flexmix(formula, data, k = classes, model = model, control = list(minprior = 0))@logLik)
}

openmx_job <- function(correlation) {
  y <- as_wide("y")
  waves <- ncol(y)
  colnames(y) <- paste0("y", seq_len(waves))
  lag <- abs(outer(seq_len(waves), seq_len(waves), "-"))
  design <- cbind(1, sort(unique(data$time)))
  mxOption(NULL, "Calculate Hessian", "No")
  mxOption(NULL, "Standard Errors", "No")
  mxOption(NULL, "Number of Threads", 1)
  one_class <- function(k) {
    mxModel(
      paste0("class", k),
      mxMatrix("Full", 1, 2, TRUE, 0, paste0(c("a", "b"), k), name = "beta"),
      mxMatrix("Full", 1, 1, TRUE, 1, "variance", lbound = 1e-4, name = "v"),
      mxMatrix("Full", 1, 1, TRUE, 0.1, "rho", lbound = -0.2, ubound = 0.99, name = "r"),
      mxMatrix("Full", waves, 2, values = design, name = "X"),
      mxMatrix("Full", waves, waves, values = if (correlation == "ar1") lag else 1 * (lag > 0), name = "power"),
      mxMatrix("Unit", waves, waves, name = "ones"),
      mxAlgebra(beta %*% t(X), name = "mu"),
      mxAlgebra(v %x% ((r %x% ones)^power), name = "sigma"),
      mxExpectationNormal("sigma", "mu", colnames(y)),
      mxFitFunctionML(vector = TRUE)
    )
  }
  model <- mxModel(
    "mixture", lapply(seq_len(classes), one_class), mxData(as.data.frame(y), "raw"),
    mxMatrix("Full", 1, classes, seq_len(classes) > 1, 0, name = "weights"),
    mxExpectationMixture(paste0("class", seq_len(classes)), scale = "softmax"), mxFitFunctionML()
  )
  labels <- paste0(c("a", "b"), rep(seq_len(classes), each = 2))
  best_of(function() {
    lines <- qr.solve(design, t(y[sample(nrow(y), classes), ]))
    -mxRun(omxSetParameters(model, labels, values = c(lines)), silent = TRUE, suppressWarnings = TRUE)$output$fit / 2
  })
}

lcmm_job <- function() {
  terms <- ~ time + I(time^2)
  one <<- hlme(IST ~ time + I(time^2) + CEP, random = terms, subject = "id", data = data)
  call <- bquote(hlme(IST ~ time + I(time^2) + CEP, mixture = .(terms), random = .(terms), subject = "id", ng = .(classes), data = data))
  eval(bquote(gridsearch(.(call), rep = .(starts), maxiter = 15, minit = one)))$loglik
}

jobs <- list(
  flexmix_gaussian = function() flexmix_job(y ~ time | id, FLXMRglmfix(varFix = TRUE)),
  flexmix_bernoulli = function() flexmix_job(cbind(y, 1 - y) ~ time | id, FLXMRglm(family = "binomial")),
  flexmix_poisson = function() flexmix_job(y ~ time | id, FLXMRglm(family = "poisson")),
  OpenMx_ar1 = function() openmx_job("ar1"),
  OpenMx_cs = function() openmx_job("cs"),
  lcmm_paquid = lcmm_job,
  crimCV_zip = function() crimCV(as_wide("contacts"), classes, dpolyp = 2, dpolyl = 1, model = "ZIP", init = starts / classes)$llike
)
package <- sub("_.*", "", arguments[1])
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)
seconds <- system.time(invisible(capture.output(loglik <- jobs[[arguments[1]]]())))
cat(sprintf("\n%.6f %.6f\n", sum(seconds[1:2]), loglik))
