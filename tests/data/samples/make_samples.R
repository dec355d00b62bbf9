# Writes the other files of this folder: Rscript make_samples.R
cube <- array(0, c(2, 3, 4))
for (i in 1:2) for (j in 1:3) for (k in 1:4) cube[i, j, k] <- 100 * i + 10 * j + k
N <- 3L
y <- c(1.5, NA, -2e-8)
count <- c(1L, NA, 3L)
alive <- c(TRUE, NA, FALSE)
dose <- factor(c("high", "low", NA), levels = c("low", "mid", "high"))
site <- c("b", NA, "a")
named <- matrix(1:6, 2, dimnames = list(sex = c("f", "m"), age = c("a", "b", "c")))
names <- c("cube", "N", "y", "count", "alive", "dose", "site", "named")
frame <- data.frame(y, count, alive, dose, site)
helper <- function(x) x
dump(names, "dump.R")
dput(mget(names), "dput.txt")
saveRDS(mget(names), "list.rds")
save(list = c(names, "helper"), file = "workspace.RData")
saveRDS(frame, "frame.rds")
dput(frame, "frame.txt")
write.csv(frame, "frame.csv")
write.csv2(frame, "frame2.csv")
write.table(frame, "frame.dat")
saveRDS(list(list(mu = 1, .RNG.name = "base::Super-Duper", .RNG.seed = 7), list(mu = 2)), "inits.rds")
saveRDS(list(
  down = 10:1, counts = table(c(1, 1, 2), c(1, 2, 2)), series = ts(matrix(1:6, 3)),
  partly = array(1:4, c(2, 2), list(site = NULL, year = c("a", "b")))
), "classes.rds")
