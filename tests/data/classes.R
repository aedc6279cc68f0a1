# Writes classes.rds, with the attributes that haven and bit64 give their columns.
spss <- c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")
bytes <- c(1, 0, 0, 0, 0, 0, 32, 0, 0, 0, 0, 0, 0, 0, 0, 128, 251, rep(255, 7)) # 2^53 + 1, NA, -5
columns <- list(
  mood = structure(c(2, 7, 1), labels = c(low = 1, high = 2, other = 7), na_values = 7, class = spss),
  age = structure(c(30, 998, 41), na_range = c(990, 999), class = spss),
  big = structure(readBin(as.raw(bytes), "double", 3, endian = "little"), class = "integer64"),
  day = as.Date(c("2026-02-03", NA, "2026-02-05")),
  scaled = scale(c(1, 2, 3)),
  town = addNA(factor(c("b", NA, "a"))),
  wide = cbind(1:3, 4:6),
  nested = data.frame(a = 1:3)
)
saveRDS(structure(columns, class = "data.frame", row.names = c(NA, -3L)), "classes.rds")
