target_sources(vkmoe-program PRIVATE
  compare.c compare_json.c compare_text.c
  comparison.c describe_runs.c result_file.c results.c verdict.c
  chart_lines.c chart_passes.c chart_roofline.c page.c plot.c report.c report_style.c)
