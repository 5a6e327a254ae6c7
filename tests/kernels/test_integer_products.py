import os
import subprocess
import sys

import pytest
import torch

from attribution_kernels import integer_products as products


@pytest.mark.parametrize("route", [products.integer_products, products.products_in_fp32])
@pytest.mark.parametrize("queries", [1, 2, 5])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (7, 1), (1, 9), (7, 2), (1100, 4099), (3, 2**17 + 1)])
def test_products_are_exact(route, queries, rows, width):
    query_codes, codes = (torch.randint(-128, 128, (n, width), dtype=torch.int8) for n in (queries, rows))
    query_codes[0], codes[0], codes[-1] = -128, 127, -128
    assert torch.equal(route(query_codes, codes), (query_codes.double() @ codes.double().T).float())


def test_products_do_not_saturate_without_vnni():
    script = """
import torch
from attribution_kernels.integer_products import integer_products
codes = torch.full((40, 512), 127, dtype=torch.int8)
for queries in (1, 8):
    assert (integer_products(codes[:queries], codes) == 512 * 127**2).all()
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True
    )


@pytest.mark.parametrize("width", [32, 4096, 65536])
def test_estimates_keep_within_their_bounds(monkeypatch, width):
    monkeypatch.setattr(products, "has_exact_int8_products", lambda: False)
    query_codes, codes = (torch.randint(-128, 128, (n, width), dtype=torch.int8) for n in (3, 41))
    query_codes[0], codes[0], codes[1] = 127, 127, torch.tensor([127, -127]).repeat_interleave(width // 2)
    estimates, errors = products.product_bounds(query_codes, codes)
    assert ((estimates - query_codes.double() @ codes.double().T).abs() <= errors).all()


@pytest.mark.parametrize("offset", [1, 8])
def test_codes_may_start_anywhere_in_a_file(monkeypatch, offset):
    monkeypatch.setattr(products, "has_exact_int8_products", lambda: False)
    codes = torch.randint(-128, 128, (offset + 8 * 64,), dtype=torch.int8)[offset:].view(8, 64)
    assert torch.equal(*(products.product_bounds(codes[:1], it)[0] for it in (codes, codes.clone())))
