;;; editor.el --- Debugs a kernel with Dape's own commands  -*- lexical-binding: t -*-

;; The arguments are a source file, a line in it, and what the user would type at the prompt of `dape'.
;; What Dape then shows is printed.

(require 'dape)

(defun editor-await (what)
  "Lets Dape work until WHAT gives something, and returns that."
  (let ((deadline (time-add nil 300)) result)
    (while (not (setq result (funcall what)))
      (when (time-less-p deadline nil)
        (error "Timed out waiting for Dape:\n%s" (editor-console)))
      (accept-process-output nil 0.02))
    result))

(defun editor-console ()
  (with-current-buffer "*dape-repl*"
    (buffer-substring-no-properties (point-min) (point-max))))

(defun editor-frame ()
  (dape--current-stack-frame (dape--live-connection 'stopped t)))

(defun editor-move (move variable)
  "Calls MOVE, and prints the place where the program stops and a local VARIABLE there."
  (let ((before (plist-get (editor-frame) :id)))
    (funcall move)
    (editor-await (lambda ()
                    (and (plist-get (editor-frame) :scopes)
                         (not (equal before (plist-get (editor-frame) :id)))))))
  (let* ((frame (editor-frame))
         (locals (car (plist-get frame :scopes))))
    (dape--variables (dape--live-connection 'stopped) locals #'ignore)
    (let ((found (seq-find (lambda (it) (equal (plist-get it :name) variable))
                           (editor-await (lambda () (plist-get locals :variables))))))
      (princ (format "%s:%d %s = %s\n"
                     (plist-get frame :name) (plist-get frame :line) variable (plist-get found :value))))))

(pcase-let ((`(,file ,line ,typed) command-line-args-left))
  (setq command-line-args-left nil
        dape-request-timeout 300)
  (find-file file)
  (forward-line (1- (string-to-number line)))
  (dape-breakpoint-toggle)
  (editor-move (lambda () (dape (apply #'dape--config-eval (dape--config-from-string typed)))) "base")
  (editor-move (lambda () (call-interactively #'dape-next)) "value")
  (editor-move (lambda () (call-interactively #'dape-step-in)) "number")
  (call-interactively #'dape-continue)
  (editor-await (lambda () (string-search "Session terminated" (editor-console))))
  (princ (editor-console)))
