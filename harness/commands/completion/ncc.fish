# Completion of ncc and ncc-run for fish.
function __ncc_complete
    set -l program (commandline -opc)[1]
    for word in ($program completion --line (commandline -cp | string collect) 2>/dev/null)
        if test $word = :files
            __fish_complete_path (commandline -ct)
        else
            echo $word
        end
    end
end
complete -c ncc -f -a '(__ncc_complete)'
complete -c ncc-run -f -a '(__ncc_complete)'
