# Runs script.R in each folder that it is told of. One process serves all tests, since loading survival takes seconds.
options(digits = 15)
library(survival)
local({
  told <- file("stdin", "r")
  while (length(folder <- readLines(told, 1))) {
    setwd(folder)
    rm(list = ls(globalenv()), envir = globalenv())
    assign("d", read.csv("d.csv", check.names = FALSE), globalenv())
    sink("out")
    said <- tryCatch({ source("script.R", print.eval = TRUE); "done" }, error = conditionMessage)
    sink()
    cat(gsub("\n", " ", said), "\n")
    flush(stdout())
  }
})
