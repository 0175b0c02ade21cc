# The programs that `./dev bench` runs.
