model: lmsys/vicuna-7b-v1.5
parameters: 7.5
context: 4096
licence: Apache-2.0 code; Vicuna's terms (Llama 2)
family: salmonn
longest_audio: 30
parts:
  checkpoint: tsinghua-ee/SALMONN-7B:salmonn_7b_v0.pth
  # Add `beats`, the path of BEATs_iter3_plus_AS2M_finetuned_on_AS2M_cpt2.pt, which SALMONN's README links to.
