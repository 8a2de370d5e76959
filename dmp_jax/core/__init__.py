"""Section 3 of the DMP paper as pure functions of static shape.

Axis names: `H W` pixels, `h w` cells of the feature grid, `C` feature channels, `S` memory slots,
`V` value channels, `L` labels (0 is the background), `G` regions, `M` clusters.
"""
