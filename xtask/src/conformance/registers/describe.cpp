// describe CHIP FEATURES: for each line of hexadecimal words, prints what LLVM's MCInstrDesc says that the
// instruction reads and writes, as "OPCODE|READS|WRITES". The line is empty where LLVM decodes nothing.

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

// The names of the smallest parts of a register.
static std::string parts(const MCRegisterInfo &registers, MCRegister whole) {
  std::string names;
  for (MCRegister part : registers.subregs_inclusive(whole))
    if (registers.subregs(part).empty())
      names += std::string(" ") + registers.getName(part);
  return names;
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  std::string error;
  Triple triple("amdgcn-amd-amdhsa");
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  const MCRegisterInfo &registers = *target->createMCRegInfo(triple);
  const MCInstrInfo &instructions = *target->createMCInstrInfo();
  const MCSubtargetInfo &chip = *target->createMCSubtargetInfo(triple, argv[1], argv[2]);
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
    if (disassembler.getInstruction(inst, size, bytes, 0, nulls()) == MCDisassembler::Fail)
      continue;

    const MCInstrDesc &description = instructions.get(inst.getOpcode());
    std::string reads, writes;
    for (unsigned at = 0; at < inst.getNumOperands(); ++at) {
      if (!inst.getOperand(at).isReg() || !inst.getOperand(at).getReg())
        continue;
      // The disassembler fills a tied operand with any register, or leaves it out. It stands for the result.
      if (at >= description.getNumDefs() && description.getOperandConstraint(at, MCOI::TIED_TO) >= 0)
        continue;
      (at < description.getNumDefs() ? writes : reads) += parts(registers, inst.getOperand(at).getReg());
    }
    for (unsigned at = 0; at < description.getNumOperands(); ++at)
      if (int result = description.getOperandConstraint(at, MCOI::TIED_TO); result >= 0)
        reads += parts(registers, inst.getOperand(result).getReg());
    for (MCRegister reg : description.implicit_uses())
      reads += parts(registers, reg);
    for (MCRegister reg : description.implicit_defs())
      writes += parts(registers, reg);
    std::cout << instructions.getName(inst.getOpcode()).str() << '|' << reads << '|' << writes;
  }
}
