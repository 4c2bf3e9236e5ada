# nbs/_quarto.yml links here, so paths are relative to nbs/.
project:
  type: website

format:
  html:
    theme: [cosmo, theme.scss]
    toc: true
    toc-depth: 3
    toc-location: right-body  # the theme shows the copy in the body only on a narrow screen
    filters:
      - { path: site.lua, at: post-quarto }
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

# tools/pages.py writes sidebar.yml, which says which pages there are and in what order.
metadata-files: [nbdev.yml, sidebar.yml]
