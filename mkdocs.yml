site_name: ligate
strict: true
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
markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.superfences
  - toc:
      permalink: true
