# Run one request in NIMBLE with its default samplers, from complete initial values.

source("protocol.R")
suppressMessages(library(nimble))
nimbleOptions(verbose = FALSE, MCMCprogressBar = FALSE)

# NIMBLE must be told the size of an array before it accepts `x[]`. Its users pass that beside the model,
# so find it for them: the largest subscripts on the left of any relation.
array_sizes <- function(code, data) {
  sizes <- list()
  scope <- list2env(data)
  scope[[":"]] <- function(from, to) if (from <= to) from:to else integer()
  visit <- function(statement) {
    kind <- as.character(statement[[1]])
    if (kind == "{") return(lapply(statement[-1], visit))
    if (kind == "for") {
      for (i in eval(statement[[3]], scope)) {
        scope[[as.character(statement[[2]])]] <- i
        visit(statement[[4]])
      }
      return()
    }
    target <- statement[[2]]
    if (is.call(target) && target[[1]] != "[") target <- target[[2]] # under a link function
    if (!is.call(target)) return()
    name <- as.character(target[[2]])
    subscripts <- as.character(target[-(1:2)])
    last <- rep(NA, length(subscripts))
    for (k in which(subscripts != "")) last[k] <- max(eval(target[[k + 2]], scope))
    sizes[[name]] <<- if (is.null(sizes[[name]])) last else pmax(sizes[[name]], last)
  }
  visit(code)
  Filter(Negate(anyNA), sizes)
}

# NIMBLE also wants `sum(x[])` where JAGS takes `sum(x)`.
with_brackets <- function(code, sizes) {
  if (is.name(code) && as.character(code) %in% names(sizes)) {
    ranges <- lapply(sizes[[as.character(code)]], function(n) call(":", 1, n))
    return(as.call(c(as.name("["), code, ranges)))
  }
  if (!is.call(code) || identical(code[[1]], as.name("length"))) return(code)
  for (k in seq_along(code)[-seq_len(if (identical(code[[1]], as.name("["))) 2 else 1)]) {
    if (!identical(code[[k]], quote(expr = ))) code[[k]] <- with_brackets(code[[k]], sizes)
  }
  code
}

parts <- tryCatch({
  parts <- readBUGSmodel(request$model, read_data(), read_inits(1), dir = "", returnComponents = TRUE)
  sizes <- array_sizes(parts$code, parts$data)
  parts$dims <- c(parts$dims, sizes[setdiff(names(sizes), names(parts$dims))])
  parts$code <- with_brackets(parts$code, sizes)
  parts
}, error = refuse)
variables <- unique(sub("\\[.*", "", request$monitor))
columns <- gsub(",", ", ", request$monitor)

start <- cpu()
built <- tryCatch({
  model <- nimbleModel(parts$code, constants = parts$data, inits = parts$inits, dimensions = parts$dims)
  mcmc <- buildMCMC(configureMCMC(model, monitors = variables, print = FALSE))
  compileNimble(model, mcmc)
}, error = refuse)
setup <- cpu() - start

draw <- function(n) {
  built$mcmc$run(n, reset = FALSE, resetMV = TRUE)
  as.matrix(built$mcmc$mvSamples)[, columns, drop = FALSE]
}

# The chains share one compiled sampler, so they run in turn from the same start; the first sets their length.
names <- model$getVarNames(includeLogProb = FALSE)
initial <- sapply(names, function(name) built$model[[name]], simplify = FALSE)
chains <- list()
sampling <- 0
for (chain in seq_len(request$chains)) {
  set.seed(100 * request$seed + chain)
  for (name in names) built$model[[name]] <- initial[[name]]
  start <- cpu()
  built$mcmc$run(request$warmup, nburnin = request$warmup - 1)
  setup <- setup + cpu() - start
  start <- cpu()
  chains[[chain]] <- if (chain == 1) {
    sample_for(draw, request$seconds / request$chains)$draws
  } else {
    draw(nrow(chains[[1]]))
  }
  sampling <- sampling + cpu() - start
}
draws <- aperm(simplify2array(chains), c(1, 3, 2))
write_run(draws, setup, sampling, paste("NIMBLE", packageVersion("nimble")))
