site_name: ligate
strict: true
exclude_docs: "*.py*"
theme:
  name: material
  font: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [pipeline, sink, connector]
          options:
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true
            heading_level: 3
            merge_init_into_class: true
            filters: ["!^_"]
            extensions: [docs/reference/extension.py]
markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 4
nav:
  - Home: index.md
  - walkthrough.md
  - recipes.md
  - Guide:
      - pipeline.md
      - cohorts.md
      - gatk.md
      - stores.md
      - workflows.md
      - explain.md
      - tuning.md
      - report.md
  - The stages:
      - inputs.md
      - alignment.md
      - duplicates.md
      - bqsr.md
      - calling.md
      - qc.md
  - Libraries:
      - connector.md
      - spark.md
      - sink.md
  - troubleshooting.md
  - Reference:
      - reference/cli.md
      - reference/python.md
      - glossary.md
      - figures.md
      - formats.md
      - architecture.md
