// Decodes instructions with LLVM's disassembler. `registers/describe.cpp` and `inserted/mir.cpp` both use it.

#include <iostream>
#include <sstream>

#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>

using namespace llvm;

// Decodes each line of hexadecimal words on standard input, and calls `print(inst, instructions, registers)` for it. Each
// line gets one line of output, which is empty where LLVM decodes nothing.
template <class Print> void forEachInstruction(const char *chipName, const char *features, Print print) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  std::string error;
  Triple triple("amdgcn-amd-amdhsa");
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  const MCRegisterInfo &registers = *target->createMCRegInfo(triple);
  const MCInstrInfo &instructions = *target->createMCInstrInfo();
  const MCSubtargetInfo &chip = *target->createMCSubtargetInfo(triple, chipName, features);
  MCContext context(triple, target->createMCAsmInfo(registers, triple, MCTargetOptions()), &registers, &chip);
  const MCDisassembler &disassembler = *target->createMCDisassembler(chip, context);

  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    std::istringstream words(line);
    std::vector<uint8_t> bytes;
    for (uint32_t word; words >> std::hex >> word;)
      for (int shift = 0; shift < 32; shift += 8)
        bytes.push_back(word >> shift);
    MCInst inst;
    uint64_t size;
    if (disassembler.getInstruction(inst, size, bytes, 0, nulls()) != MCDisassembler::Fail)
      print(inst, instructions, registers);
  }
}
