name: Test and publish

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install the CPU build of torch, which saves several GB
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --torch-backend cpu --constraints constraints.txt torch
      - run: bash .ci/run
      - uses: quarto-dev/quarto-actions/setup@v2
      - run: .venv/bin/python -m playwright install --with-deps chromium
      - run: make book CHECK=1
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _docs

  publish:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
