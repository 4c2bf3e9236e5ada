project:
  output-dir: _docs

website:
  title: "cpopda"
  site-url: "/"
  description: "Tuning curves and conformal set sizes, with exact confidence bands"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
