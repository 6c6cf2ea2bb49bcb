#!/bin/sh
# A cantilever of 1 m with 1 kN at its tip: simulate.sh WIDTH HEIGHT METAL, in mm. Prints kg, mm and MPa.
LC_ALL=C awk -v w="$1" -v h="$2" -v metal="$3" 'BEGIN {
    density = metal == "steel" ? 7.85e-3 : 2.7e-3
    modulus = metal == "steel" ? 210e3 : 69e3
    printf "{\"mass\": %g, \"sag\": %g, \"stress\": %g}\n", density * w * h, 4e12 / (modulus * w * h^3), 6e6 / (w * h^2)
}'
