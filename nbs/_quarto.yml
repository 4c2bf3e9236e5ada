# nbs/_quarto.yml links here, so paths are relative to nbs/.
project:
  type: website

format:
  html:
    theme: [cosmo, theme.scss]
    toc: true
    toc-depth: 3
    html-math-method: mathml  # needs no script, so maths renders offline
    code-overflow: scroll
    format-links: false
    grid:
      sidebar-width: 260px
      body-width: 950px
      margin-width: 190px

website:
  search: true
  page-navigation: true
  bread-crumbs: true
  navbar:
    background: primary
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: Lessons
        contents: lessons/*
      - section: How-to
        contents: how_to/*
      - section: Case studies
        contents:
          - studies/index.qmd
          - section: Tuning DeBERTa
            contents:
              - studies/01_deberta_search.ipynb
              - studies/02_deberta_curves.ipynb
              - studies/03_deberta_subsamples.ipynb
              - studies/04_deberta_sample_size.ipynb
              - studies/05_deberta_coverage.ipynb
              - studies/06_deberta_band_shapes.ipynb
              - studies/07_deberta_mean.ipynb
              - studies/08_deberta_cost.ipynb
              - studies/09_deberta_bootstrap.ipynb
          - section: Set size and generalization
            contents:
              - studies/10_size_bound_shape.ipynb
              - studies/11_mnist_sizes.ipynb
              - studies/12_mnist_scores.ipynb
              - studies/13_housing_sizes.ipynb
              - studies/14_proven_bound.ipynb
          - section: Choosing for small sets
            contents:
              - studies/20_tuning_for_size.ipynb
              - studies/21_split_planner.ipynb
              - studies/50_equal_coverage.ipynb
          - section: Reporting and stopping
            contents:
              - studies/30_deberta_test_scores.ipynb
              - studies/31_optimizers.ipynb
              - studies/32_direct_test_power.ipynb
              - studies/40_races.ipynb
              - studies/41_forecasts.ipynb
      - guarantees.qmd
      - glossary.qmd
      - section: Benchmarks
        contents: benchmarks/*
      - section: API reference
        contents: reference/*
      - section: Derivations
        contents:
          - section: Bands
            contents: bands/*
          - section: One search
            contents:
              - tuning/01_trials.ipynb
              - tuning/02_arguments.ipynb
              - tuning/03_best.ipynb
              - tuning/04_estimators.ipynb
              - tuning/05_focus.ipynb
              - tuning/06_planning.ipynb
              - tuning/07_curves.ipynb
              - tuning/08_pruning.ipynb
              - tuning/09_interface.ipynb
              - tuning/11_drift.ipynb
          - section: Comparisons
            contents: tuning/comparing/*
          - section: Results for a paper
            contents: tuning/reporting/*
          - section: Stopping
            contents: tuning/stopping/*
          - section: Nonconformity scores
            contents: conformal/scores/*
          - section: Calibration
            contents: conformal/calibration/*
          - section: The size of sets
            contents: conformal/sizes/*
          - section: Beyond one split
            contents: conformal/beyond/*
          - section: Selection
            contents: selection/*
      - section: Internals
        contents:
          - section: Shared parts
            contents: base/*
          - section: Reading files
            contents:
              - io/01_reading.ipynb
              - datasets.ipynb
              - section: 1. Bytes
                contents: io/1_bytes/*
              - section: 2. Tables
                contents: io/2_tables/*
              - section: 3. Searches
                contents: io/3_searches/*
              - section: 4. Rows
                contents: io/4_rows/*
              - section: 5. Trials
                contents: io/5_trials/*
          - section: Plots
            contents: plots/*
          - section: Command line
            contents: cli/*
          - section: The opda layer
            contents: compat/*

metadata-files: [nbdev.yml]
