name: napari-lymphoma
display_name: Lymphoma
visibility: public
categories: [Annotation, IO, Segmentation, Visualization]
contributions:
  commands:
    - id: napari-lymphoma.cases
      title: List the cases of a project
      python_name: napari_lymphoma.viewer.plugin.docks:CasesDock
    - id: napari-lymphoma.microscope
      title: Measure, compare and report
      python_name: napari_lymphoma.viewer.plugin.docks:MicroscopeDock
    - id: napari-lymphoma.nuclei
      title: Count and measure nuclei
      python_name: napari_lymphoma.viewer.plugin.docks:NucleiDock
    - id: napari-lymphoma.analyse
      title: Analyse a slide
      python_name: napari_lymphoma.viewer.plugin.docks:AnalyseDock
    - id: napari-lymphoma.explore
      title: Explore the result
      python_name: napari_lymphoma.viewer.plugin.docks:ExploreDock
    - id: napari-lymphoma.retrain
      title: Label and retrain
      python_name: napari_lymphoma.viewer.plugin.docks:RetrainDock
    - id: napari-lymphoma.read
      title: Open a slide, annotations, a result or a project
      python_name: napari_lymphoma.viewer.plugin.reader:get_reader
    - id: napari-lymphoma.write_layers
      title: Export the result
      python_name: napari_lymphoma.viewer.plugin.writers:write_layers
    - id: napari-lymphoma.synthetic_sample
      title: Open the synthetic slide
      python_name: napari_lymphoma.viewer.plugin.reader:synthetic_sample
    - id: napari-lymphoma.nia_sample
      title: Open the NIA fields
      python_name: napari_lymphoma.viewer.plugin.reader:nia_sample
  widgets:
    - command: napari-lymphoma.cases
      display_name: Cases
    - command: napari-lymphoma.microscope
      display_name: Microscope
    - command: napari-lymphoma.nuclei
      display_name: Nuclei
    - command: napari-lymphoma.analyse
      display_name: Analyse
    - command: napari-lymphoma.explore
      display_name: Explore
    - command: napari-lymphoma.retrain
      display_name: Retrain
  readers:
    - command: napari-lymphoma.read
      accepts_directories: true
      filename_patterns: ["*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.dcm", "*.vms", "*.vmu",
        "*.svslide", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.qptiff",
        "*.png", "*.jpg", "*.jpeg", "*.bmp",
        "*.czi", "*.vsi", "*.isyntax", "*.lif", "*.nd2", "*.kfb", "*.sdpc",
        "*.geojson", "*.json", "*.xml", "*.csv", "*.tilemap", "*.tissuemap", "*.h5"]
  writers:
    - command: napari-lymphoma.write_layers
      display_name: Lymphoma export
      layer_types: ["image*", "labels*", "shapes*"]
      filename_extensions: [".geojson", ".csv", ".tif", ".png", ".html"]
  sample_data:
    - key: synthetic-node
      display_name: Synthetic lymph node (drawn, not tissue)
      command: napari-lymphoma.synthetic_sample
    - key: nia-fields
      display_name: NIA fields (new fields of cases that the bundled model has seen; downloads 2 MB)
      command: napari-lymphoma.nia_sample
