site_name: anchormap
site_description: What a neural net has learned about a cohort, in a page that a clinician can read.
theme:
  name: material
  font: false
  palette: { primary: white, accent: blue }
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - mkdocs-click
  - pymdownx.superfences
  - tables
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            # The workflows' arguments and their descriptions come from their settings classes, at import.
            force_inspection: true
            filters: ["!^_", "!^(fitted|samples|prepared|card_list|regions)$"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
validation:
  anchors: warn
nav:
  - index.md
  - Tutorials: [explain.md, histories.md, slides.md, organize.md, indices.md]
  - Guides: [figures.md, beyond-cox.md, designs.md, reuse.md, own-model.md, embeddings.md, audit.md, explorer.md, compare.md, ranking.md, files.md, large-data.md]
  - Reference: [commands.md, api.md, outputs.md, formats.md]
  - upgrading.md
  - Methods: [methods.md, methods-models.md, methods-anchors.md, methods-audit.md, methods-ranking.md]
  - Background: [results.md, performance.md, architecture.md]
