# jags() with the arguments and the result of jagsUI's, sampled by bugspy. Needs reticulate and coda.
# In a script, replace library(jagsUI) with:
#   source(system2("bugspy", "r-file", stdout = TRUE))

jags <- local({
  # Offer reticulate the Python of the bugspy command. A Python that the user chose comes first.
  bridge <- function() {
    if (!reticulate::py_available()) {
      python <- Sys.getenv("RETICULATE_PYTHON")
      if (!nzchar(python) && nzchar(Sys.which("bugspy"))) {
        python <- system2("bugspy", c("r-file", "--python"), stdout = TRUE)
        reticulate::use_python(python, required = FALSE)
      }
      tryCatch(reticulate::py_config(), error = function(e) start_again(python, e))
    }
    reticulate::import("bugspy.r.bridge")
  }

  # Two things keep reticulate from starting a Python that would serve.
  start_again <- function(python, error) {
    if (reticulate::py_available() || !file.exists(python)) stop(error)
    before <- Sys.getenv(c("RETICULATE_PYTHON", "PYTHONPATH"), NA)
    on.exit(Map(set_variable, names(before), before))

    # It runs conda to enter a conda environment, and those of micromamba and pixi come without one.
    # It needs none for an empty virtual environment that sees the same packages.
    windows <- .Platform$OS.type == "windows"
    if (dir.exists(file.path(dirname(python), if (windows) "." else "..", "conda-meta"))) {
      view <- tempfile("python")
      system2(python, c("-m", "venv", "--system-site-packages", "--without-pip", shQuote(view)))
      python <- file.path(view, if (windows) "Scripts/python.exe" else "bin/python")
    }

    # Release 1.28, which Debian 12 has, imports a module that Python 3.12 dropped. An empty one will do.
    dir.create(stand_in <- tempfile("modules"))
    file.create(file.path(stand_in, "imp.py"))
    on.exit(unlink(stand_in, recursive = TRUE), add = TRUE)
    paths <- paste(stats::na.omit(c(before[["PYTHONPATH"]], stand_in)), collapse = .Platform$path.sep)
    Sys.setenv(RETICULATE_PYTHON = python, PYTHONPATH = paths)
    reticulate::py_config()
  }

  set_variable <- function(name, value) {
    if (is.na(value)) Sys.unsetenv(name) else do.call(Sys.setenv, stats::setNames(list(value), name))
  }

  # Logical values become 0 and 1, factors their codes, and every kind of NA a missing double.
  pack <- function(values, what) {
    values <- Filter(Negate(is.null), as.list(values))
    values$.RNG.name <- NULL
    if (length(values) && (is.null(names(values)) || !all(nzchar(names(values))))) {
      stop("Every item of ", what, " needs a name.", call. = FALSE)
    }
    Map(function(x, name) {
      if (is.data.frame(x) && !any(vapply(x, is.character, NA))) x <- data.matrix(x)
      if (!is.numeric(x) && !is.logical(x) && !is.factor(x)) {
        stop(name, " in ", what, " is not numeric. Make text a factor first.", call. = FALSE)
      }
      extents <- if (is.null(dim(x)) && length(x) != 1) length(x) else dim(x)
      list(bytes = writeBin(as.double(x), raw()), dim = as.list(unname(as.integer(extents))))
    }, values, names(values))
  }

  unpack <- function(bytes) readBin(bytes, "double", length(bytes) / 8)

  inits_by_chain <- function(inits, n.chains) {
    if (is.function(inits)) {
      takes_chain <- "chain" %in% names(formals(inits))
      return(lapply(seq_len(n.chains), function(k) if (takes_chain) inits(chain = k) else inits()))
    }
    if (all(vapply(inits, function(x) is.list(x) && !is.data.frame(x), NA))) unname(inits) else list(inits)
  }

  model_text <- function(model.file) {
    if (is.function(model.file)) return(paste(c("model", deparse(body(model.file))), collapse = "\n"))
    if (inherits(model.file, "connection")) return(paste(c(readLines(model.file), ""), collapse = "\n"))
    path.expand(model.file)
  }

  # One variable's draws and statistics, with a column or a row for each defined element.
  read_variable <- function(v, columns) {
    labels <- as.character(v$names)
    draws <- matrix(unpack(v$draws), ncol = length(labels), dimnames = list(NULL, labels))
    s <- matrix(unpack(v$summary), ncol = length(columns), dimnames = list(labels, columns))
    s[is.nan(s)] <- NA
    same_sign <- ifelse(s[, "mean"] >= 0, colMeans(draws >= 0), colMeans(draws < 0))
    table <- cbind(
      s[, c("mean", "sd", "2.5%", "25%", "50%", "75%", "97.5%"), drop = FALSE],
      Rhat = s[, "r_hat"], n.eff = round(s[, "ess_bulk"]),
      overlap0 = s[, "2.5%"] <= 0 & s[, "97.5%"] >= 0, f = same_sign
    )
    list(dim = as.integer(v$dim), places = unpack(v$places), draws = draws, table = table)
  }

  # Values of the defined elements in the shape of their variable, with NA in the other cells.
  shaped <- function(v, values, rows = NULL) {
    if (!length(v$dim)) return(as.vector(values))
    cells <- matrix(NA_real_, max(rows, 1), prod(v$dim))
    cells[, v$places] <- values
    array(cells, c(rows, v$dim))
  }

  fields <- c(
    mean = "mean", sd = "sd", q2.5 = "2.5%", q25 = "25%", q50 = "50%", q75 = "75%", q97.5 = "97.5%",
    overlap0 = "overlap0", f = "f", Rhat = "Rhat", n.eff = "n.eff"
  )

  function(data, inits = NULL, parameters.to.save, model.file, n.chains, n.adapt = NULL, n.iter,
           n.burnin = 0, n.thin = 1, modules = c("glm"), factories = NULL, parallel = FALSE, n.cores = NULL,
           DIC = TRUE, store.data = FALSE, codaOnly = FALSE, seed = NULL, bugs.format = FALSE,
           verbose = TRUE) {
    began <- Sys.time()
    kept <- (n.iter - n.burnin) %/% n.thin
    if (kept < 1) stop("n.iter includes the burn-in, and leaves no draws after it.", call. = FALSE)
    if (length(data) && is.null(names(data)) && all(vapply(data, is.character, NA))) {
      data <- mget(unlist(data), envir = parent.frame(), inherits = TRUE)
    }
    if (is.null(seed)) seed <- sample.int(.Machine$integer.max, 1) else set.seed(seed)
    inits <- inits_by_chain(inits, n.chains)
    discarded <- sum(n.adapt, n.burnin)

    run <- bridge()$run(
      pack(data, "data"), lapply(inits, pack, "inits"),
      parameters_to_save = as.list(unname(parameters.to.save)), model_file = model_text(model.file),
      n_chains = n.chains, n_iter = discarded + kept * n.thin, n_burnin = discarded, n_thin = n.thin,
      seed = as.integer(abs(seed)), cores = if (!is.null(n.cores)) as.integer(n.cores),
      dialect = "jags", progress = if (!verbose) FALSE
    )
    for (text in run$warnings) warning(text, call. = FALSE)
    if (!is.null(run$error)) stop(run$error, call. = FALSE)
    if (run$draws == 0) stop("Interrupted before the first draw.", call. = FALSE)
    if (run$interrupted) warning("Interrupted: these are the draws made until then.", call. = FALSE)

    variables <- lapply(Filter(function(v) length(v$names), run$variables), read_variable, run$columns)
    if (!DIC && !"deviance" %in% parameters.to.save) variables$deviance <- NULL
    summarised <- variables[!names(variables) %in% codaOnly]
    draws <- do.call(cbind, lapply(variables, `[[`, "draws"))
    chain <- rep(seq_len(n.chains), each = run$draws)

    out <- list(sims.list = lapply(variables, function(v) shaped(v, v$draws, nrow(draws))))
    out[names(fields)] <- lapply(fields, function(column) {
      lapply(summarised, function(v) shaped(v, v$table[, column]))
    })
    out$overlap0 <- lapply(out$overlap0, function(x) x == 1)
    if (DIC && !is.null(variables$deviance)) {
      out$pD <- mean(tapply(out$sims.list$deviance, chain, stats::var)) / 2
      out$DIC <- mean(out$sims.list$deviance) + out$pD
    }
    out$summary <- do.call(rbind, lapply(summarised, `[[`, "table"))
    out$samples <- coda::mcmc.list(lapply(seq_len(n.chains), function(k) {
      coda::mcmc(draws[chain == k, , drop = FALSE], start = discarded + n.thin, thin = n.thin)
    }))
    if (store.data) out[c("data", "inits")] <- list(data, inits)
    out$mcmc.info <- list(
      n.chains = n.chains, n.adapt = rep(sum(n.adapt), n.chains), n.iter = n.iter, n.burnin = n.burnin,
      n.thin = n.thin, n.samples = nrow(draws),
      elapsed.mins = round(as.numeric(Sys.time() - began, units = "mins"), 3)
    )
    about <- list(
      modfile = model.file, parameters = names(variables), run.date = began, parallel = parallel,
      bugs.format = bugs.format, calc.DIC = DIC, converged = run$converged, verdict = run$verdict
    )
    structure(c(out, about), class = c("bugspy", "jagsUI"))
  }
})

print.bugspy <- function(x, digits = 3, ...) {
  info <- x$mcmc.info
  cat(sprintf(
    "%d draws from %d chains of %d iterations, with a burn-in of %d and thinning by %d.\n\n",
    info$n.samples, info$n.chains, info$n.iter, info$n.burnin, info$n.thin
  ))
  columns <- c("mean", "sd", "2.5%", "50%", "97.5%", "overlap0", "f", "Rhat", "n.eff")
  table <- as.data.frame(round(x$summary[, columns, drop = FALSE], digits))
  table$overlap0 <- table$overlap0 == 1
  print(table)
  if (!is.null(x[["DIC"]])) cat(sprintf("\npD = %.1f (var(deviance)/2) and DIC = %.1f.\n", x$pD, x$DIC))
  cat("", strwrap(x$verdict), sep = "\n")
  invisible(x)
}
