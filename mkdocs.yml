site_name: jaxml
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
nav:
  - index.md
  - cross-validation.md
  - linear-models.md
  - pipelines.md
  - text.md
  - evaluation.md
  - unsupervised.md
  - own-models.md
  - optimisers.md
  - plots.md
  - devices.md
  - migrating.md
  - performance.md
  - architecture.md
  - reference.md
