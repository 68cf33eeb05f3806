// mir CHIP FEATURES: for each line of hexadecimal words, prints the instruction as a line of LLVM's machine IR.
// A branch's target is printed as `%bb.TARGET`. The line is empty where LLVM decodes nothing.

#include <map>

#include <llvm/ADT/StringExtras.h>

#include "llvm_decoder.h"

// The disassembler gives the opcodes and registers of one chip, while the passes know only "pseudo" ones, which all
// chips share. LLVM's static libraries have the two translations, but its installed headers do not declare them.
namespace llvm::AMDGPU {
int getMCOpcode(uint16_t pseudo, unsigned encodingFamily);
MCRegister mc2PseudoReg(MCRegister real);
} // namespace llvm::AMDGPU

static std::map<unsigned, unsigned> pseudoOpcodes(const MCInstrInfo &instructions) {
  const unsigned encodingFamilies = 13;
  std::map<unsigned, unsigned> pseudos;
  for (unsigned pseudo = 0; pseudo < instructions.getNumOpcodes(); ++pseudo)
    for (unsigned family = 0; family < encodingFamilies; ++family)
      if (int real = AMDGPU::getMCOpcode(pseudo, family); real >= 0)
        pseudos.emplace(real, pseudo);
  return pseudos;
}

static std::string spell(const MCInst &inst, const MCInstrDesc &description, StringRef name,
                         const MCRegisterInfo &registers) {
  auto reg = [&](MCRegister real) { return "$" + StringRef(registers.getName(AMDGPU::mc2PseudoReg(real))).lower(); };
  std::vector<std::string> results, sources;
  for (unsigned at = 0; at < description.getNumOperands(); ++at) {
    // The disassembler puts an arbitrary register into a tied operand, or omits it. It must equal the result.
    int tied = description.getOperandConstraint(at, MCOI::TIED_TO);
    unsigned index = tied >= 0 ? tied : at;
    MCOperand operand = index < inst.getNumOperands() ? inst.getOperand(index) : MCOperand::createImm(0);
    std::string text = operand.isReg() ? reg(operand.getReg()) : itostr(operand.isImm() ? operand.getImm() : 0);
    if (description.isBranch() && description.operands()[at].OperandType == MCOI::OPERAND_PCREL)
      text = "%bb.TARGET";
    (at < description.getNumDefs() ? results : sources).push_back(text);
  }
  for (MCRegister implicit : description.implicit_defs())
    sources.push_back("implicit-def " + reg(implicit));
  for (MCRegister implicit : description.implicit_uses())
    sources.push_back("implicit " + reg(implicit));
  return join(results, ", ") + (results.empty() ? "" : " = ") + name.str() + " " + join(sources, ", ");
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  forEachInstruction(argv[1], argv[2], [](const MCInst &inst, const MCInstrInfo &instructions, const MCRegisterInfo &registers) {
    static const auto pseudos = pseudoOpcodes(instructions);
    auto pseudo = pseudos.find(inst.getOpcode());
    unsigned opcode = pseudo == pseudos.end() ? inst.getOpcode() : pseudo->second;
    std::cout << spell(inst, instructions.get(opcode), instructions.getName(opcode), registers);
  });
}
