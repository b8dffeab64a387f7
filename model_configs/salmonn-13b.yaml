model: lmsys/vicuna-13b-v1.1
parameters: 13.8
context: 2048
licence: Apache-2.0 code; Vicuna's terms (LLaMA, non-commercial)
family: salmonn
longest_audio: 30
parts:
  checkpoint: tsinghua-ee/SALMONN:salmonn_v1.pth
  # Add `beats`, the path of BEATs_iter3_plus_AS2M_finetuned_on_AS2M_cpt2.pt, which SALMONN's README links to.
